description: RBM oversampling, then the semi-supervised RBM
objective: osps
trials: 40
view: prefer-pixels
oversampler:
  name: osrbm
  burn_in: {low: 1, high: 100, log: true}
  lag: {low: 1, high: 10, log: true}
  ratio: auto
  hidden: {low: 8, high: 32, log: true}
learner:
  name: ssrbm
  hidden: {low: 8, high: 32, log: true}
  learning_rate: {low: 0.005, high: 0.2, log: true}
  epochs: auto
  unlabelled_weight: {low: 0.00001, high: 0.1, log: true}
