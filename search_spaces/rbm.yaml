description: Supervised classification RBM
objective: osps
trials: 20
view: prefer-pixels
learner:
  name: rbm
  hidden: {low: 8, high: 32, log: true}
  learning_rate: {low: 0.005, high: 0.2, log: true}
  epochs: auto
