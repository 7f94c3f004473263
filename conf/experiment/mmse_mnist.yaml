# @package _global_
# The same with a small network, for a CPU.
defaults: [mmse_mnist_paper, _self_]

network: {widths: [16, 16, 16, 16], log_init: -4, sigma: 0.33}
train: {steps: 5000, batch: 16, optimizer: muon, rate: 4e-3}
dataset:
  limit: {default: 32}
