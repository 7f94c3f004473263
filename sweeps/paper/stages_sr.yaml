# @package _global_
# One denoiser call, stage by stage, late in the annealing.
defaults: [base, _self_]

stages: 96
curves: true
dataset:
  limit: 3
hydra:
  sweeper:
    params:
      dataset: ffhq
      task: sr
