description: Boosted trees with fresh SMOTE rows in each round
objective: osps
trials: 24
learner:
  name: smoteboost
  ratio: auto
  neighbours: {low: 1, high: 10}
  rounds: {low: 10, high: 80, log: true}
  depth: [1, 2, 3]
