description: A pretrained network, fine-tuned on the images
objective: auc
trials: 16
folds: 1
ensemble: 4
defaults_first: true
strategy: auto
learner:
  name: finetune
  backbone: microsoft/resnet-18
  learning_rate: {low: 0.0001, high: 0.002, log: true}
  weight_decay: {low: 0.005, high: 0.5, log: true}
  augmentation: {low: 0.4, high: 1.6}
  frozen: {low: 0.0, high: 0.5}
  flips: true
  epochs: auto
pooling: auto
