# @package _global_
defaults:
  - override /prior: cifar10

dataset:
  name: mnist
  _target_: acdc_exp.data.mnist.mnist
  path: null  # a .npz file, an IDX file or their directory; null: download it
  split: {default: test, train: train}
  size: null
  start: 0
  limit: {default: 100, train: 50000}
