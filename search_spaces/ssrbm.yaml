description: Semi-supervised classification RBM
objective: osps
trials: 24
view: prefer-pixels
learner:
  name: ssrbm
  hidden: {low: 8, high: 32, log: true}
  learning_rate: {low: 0.005, high: 0.2, log: true}
  epochs: auto
  unlabelled_weight: {low: 0.00001, high: 0.1, log: true}
