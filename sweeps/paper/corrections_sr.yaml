# @package _global_
# Denoising with and without the corrections.
defaults: [base, _self_]

dataset:
  limit: 2
hydra:
  sweeper:
    params:
      dataset: ffhq
      task: sr
      schedule: paper
      denoiser: tweedie,acdc_tweedie
