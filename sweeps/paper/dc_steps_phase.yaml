# @package _global_
# The number of DC steps J, on phase retrieval.
defaults: [base, _self_]

hydra:
  sweeper:
    params:
      dataset: ffhq
      task: phase_retrieval
      denoiser.dc_steps: 0,5,10,20
