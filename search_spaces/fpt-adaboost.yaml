description: AdaBoost with false-positive tolerance
objective: osps
trials: 40
strategy:
  name: fp-tolerance
  gamma: {low: 0.01, high: 1.0, log: true}
learner:
  name: adaboost
  rounds: {low: 10, high: 400, log: true}
  depth: [1, 2, 3]
  learning_rate: {low: 0.05, high: 1.0, log: true}
