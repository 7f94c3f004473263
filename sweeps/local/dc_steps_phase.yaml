# @package _global_
# The number of DC steps J, on phase retrieval.
defaults: [base, _self_]

schedule:
  x_update: fast
dataset:
  limit: 4
hydra:
  sweeper:
    params:
      task: phase_retrieval
      schedule: paper
      denoiser.dc_steps: 0,2,5,10
