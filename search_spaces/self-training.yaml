description: Logistic regression that labels the unlabelled rows it is sure of
objective: osps
trials: 20
learner:
  name: self-training
  C: {low: 0.001, high: 10.0, log: true}
  confidence: {low: 0.6, high: 0.99}
  rounds: {low: 1, high: 10}
