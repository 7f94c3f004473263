# @package _global_
# The source's network and training for CT.
defaults: [potential_mnist, _self_]

network:
  name: potential_ct
  widths: [64, 64, 64, 64, 64, 64, 64, 64, 64]
  kernels: [3, 3, 3, 3, 3, 3, 3, 3, 3]
  strides: [1, 2, 1, 2, 1, 2, 1, 2, 2]
  side: 512
  log_init: null
train: {steps: 40000, batch: 64, rate: 1e-4, final_rate: 1e-6}
