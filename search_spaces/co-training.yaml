description: Two logistic regressions that label unlabelled rows for each other
objective: osps
trials: 20
learner:
  name: co-training
  C: {low: 0.001, high: 10.0, log: true}
  pool_share: {low: 0.05, high: 1.0, log: true}
  rounds: {low: 1, high: 10}
