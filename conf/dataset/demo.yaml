# @package _global_
defaults:
  - override /prior: compact

dataset:
  name: demo
  _target_: acdc_exp.data.datasets.demo
  path: null  # a directory, in place of scikit-image's photographs
  size: {default: 256, phase_retrieval: 64}  # its search takes thousands of calls
  start: 0
  limit: 3
