# @package _global_
# Fine-tunes the network of `prior`.
network:
  name: finetune
train:
  rate: 1e-3
