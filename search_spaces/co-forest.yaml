description: A random forest whose trees label unlabelled rows for one another
objective: osps
trials: 20
learner:
  name: co-forest
  trees: {low: 6, high: 12}
  leaf_size: {low: 2, high: 64, log: true}
  confidence: {low: 0.6, high: 0.95}
  rounds: 3
