# @package _global_
# The same at 128x128 with a small network, for a CPU.
defaults:
  - mmse_ct_paper
  - _self_
  - override /network: potential_local

study: {diffusion_steps: 600, loud_noise_std: 0.1}
schedule: {anneal: 60}
dataset:
  size: 128
  limit: {default: 10}
