# @package _global_
# Figures 3 and 4 of Pritchard and Parhi.
defaults:
  - override /task: circular_blur
  - override /baseline: pgd
  - override /denoiser: mmse
  - override /prior: compact
  - override /dataset: mnist
  - override /network: potential_mnist

mode: mmse
study: {name: mmse_mnist}
task: {noise_std: 0.4}  # 0.2 on [0, 1]
schedule: {anneal: 100}
metrics: [psnr, ssim]
