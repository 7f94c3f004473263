# @package _global_
# The source's network and training for MNIST.
defaults: [potential_1d, _self_]

network:
  name: potential_mnist
  sigma: 0.4  # 0.2 on [0, 1]
  widths: [64, 64, 64, 64]
  kernels: [3, 3, 3, 3]
  strides: [1, 2, 1, 2]
  dense: 64
  side: 28
  affine: false
  log_init: -6
  unit_range: true
train: {steps: 50000, batch: 500, rate: 1e-3, final_rate: 3e-5, decay: cosine}
