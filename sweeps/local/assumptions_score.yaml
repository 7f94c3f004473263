# @package _global_
# The score's smoothness and coercivity.
defaults: [base, _self_]

mode: diagnose
hydra:
  sweeper:
    params:
      dataset: crops
      schedule: paper
