# @package _global_
# Quality against cost: the default schedule.
defaults: [base, _self_]

hydra:
  sweeper:
    params:
      dataset: ffhq
      task: sr,motion_blur
      schedule: fast
      budget: 0.5,1,2,4
