description: AdaBoost with balanced classes
objective: osps
trials: 40
strategy:
  name: none
learner:
  name: adaboost
  rounds: {low: 10, high: 400, log: true}
  depth: [1, 2, 3]
  learning_rate: {low: 0.05, high: 1.0, log: true}
