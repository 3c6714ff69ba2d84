description: Boosted trees with fresh rows near the hardest positives in each round
objective: osps
trials: 24
learner:
  name: ramoboost
  ratio: auto
  neighbours: {low: 1, high: 10}
  rounds: {low: 10, high: 80, log: true}
  depth: [1, 2, 3]
  alpha: {low: 0.1, high: 1.0, log: true}
