# @package _global_
defaults:
  - override /prior: cifar10

dataset:
  name: cifar10
  _target_: acdc_exp.data.datasets.cifar10
  path: null  # a directory of images; null: download the test set
  size: null
  start: 0
  limit: 100
