description: Linear SVM with each candidate labelled as its patient
objective: osps
trials: 20
strategy:
  name: sil
learner:
  name: svm
  C: {low: 0.0001, high: 10.0, log: true}
