description: Every strategy of the OSPS paper, with a linear SVM or AdaBoost
objective: osps
trials: 80
strategy:
  - name: none
  - name: sil
  - name: fp-tolerance
    gamma: {low: 0.01, high: 1.0, log: true}
  - name: suspicion
    k: auto
learner:
  - name: svm
    C: {low: 0.0001, high: 10.0, log: true}
  - name: adaboost
    rounds: {low: 10, high: 400, log: true}
    depth: [1, 2, 3]
    learning_rate: {low: 0.05, high: 1.0, log: true}
