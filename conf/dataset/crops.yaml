# @package _global_
defaults:
  - override /prior: compact

dataset:
  name: crops
  _target_: acdc_exp.data.datasets.crops
  path: null  # a directory, in place of scikit-image's crops
  size: 64
  start: 0
  limit: 12
