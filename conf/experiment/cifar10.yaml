# @package _global_
defaults:
  - override /sizes: px32
  - override /prior: cifar10
  - override /dataset: cifar10
