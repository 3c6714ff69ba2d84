description: Linear SVM with suspicion expansion
objective: osps
trials: 40
strategy:
  name: suspicion
  k: auto
learner:
  name: svm
  C: {low: 0.0001, high: 10.0, log: true}
