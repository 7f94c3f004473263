# @package _global_
defaults:
  - override /prior: imagenet

dataset:
  name: imagenet
  _target_: acdc_exp.data.datasets.folder
  path: null
  size: 256
  start: 0
  limit: 100
