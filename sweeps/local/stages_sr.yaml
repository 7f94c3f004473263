# @package _global_
# One denoiser call, stage by stage, late in the annealing.
defaults: [base, _self_]

stages: 96
curves: true
metrics: [psnr]
dataset:
  limit: 3
hydra:
  sweeper:
    params:
      task: sr
      schedule: paper
