description: Linear SVM with false-positive tolerance
objective: osps
trials: 40
strategy:
  name: fp-tolerance
  gamma: {low: 0.01, high: 1.0, log: true}
learner:
  name: svm
  C: {low: 0.0001, high: 10.0, log: true}
