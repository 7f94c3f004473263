# @package _global_
# Denoising with and without the corrections.
defaults: [base, _self_]

schedule:
  x_update: fast
dataset:
  limit: 2
hydra:
  sweeper:
    params:
      dataset: crops
      task: sr
      schedule: paper
      denoiser: tweedie,acdc_tweedie
