description: RBM oversampling, then a linear SVM
objective: osps
trials: 30
view: prefer-pixels
oversampler:
  name: osrbm
  burn_in: {low: 1, high: 100, log: true}
  lag: {low: 1, high: 10, log: true}
  ratio: auto
  hidden: {low: 8, high: 32, log: true}
learner:
  name: svm
  C: {low: 0.0001, high: 1.0, log: true}
