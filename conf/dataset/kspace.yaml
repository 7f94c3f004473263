# @package _global_
# Fully sampled k-space, for task=mri. It has noise of its own.
defaults:
  - override /task: mri
  - override /prior: compact

dataset:
  name: kspace
  _target_: acdc_exp.data.scans.kspace
  path: null
  size: null
  start: 0
  limit: null
task: {noise_std: 0}
