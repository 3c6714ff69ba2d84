description: Linear SVM with balanced classes
objective: osps
trials: 20
strategy:
  name: none
learner:
  name: svm
  C: {low: 0.0001, high: 10.0, log: true}
