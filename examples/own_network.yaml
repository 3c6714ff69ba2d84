# cadsearch sweep examples/own_network.yaml --data breastmnist.npz --positive 0
description: A small convolutional network of your own
objective: auc
trials: 12
folds: 1
input: images
strategy: sil
learner:
  name: own_network.py:SmallNetwork
  width: [8, 16, 32]
  learning_rate: {low: 0.0003, high: 0.01, log: true}
  epochs: 24
