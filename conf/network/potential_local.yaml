# @package _global_
# Our small potential, for images of any size.
defaults: [potential_mnist, _self_]

network:
  name: potential_local
  sigma: 0.1
  widths: [16, 16]
  kernels: [3, 3]
  strides: [1, 1]
  dense: null
  side: null
  beta: 2
  log_init: null
  unit_range: false
  residual: true
train:
  steps: 600
  batch: 8
  crop: 32
  rate: 1e-2
  final_rate: 1e-5
  augment: {flip: true, rotate: true}
