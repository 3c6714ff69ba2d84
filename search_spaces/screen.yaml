description: For the best result on any table, three families searched and averaged
objective: pauc
trials: 30
missing: learn
ensemble: 6
defaults_first: true
context: auto
strategy: auto
learner:
  - name: logistic
    variance: {low: 0.3, high: 300.0, log: true}
  - name: lightgbm
    rounds: {low: 75, high: 300, log: true}
    leaves: auto
    leaf_size: auto
    feature_share: {low: 0.15, high: 1.0, log: true}
  - name: extra-trees
    leaf_size: {low: 5, high: 12, log: true}
    breadth: {low: 0.6, high: 4.0, log: true}
pooling: auto
