# @package _global_
# Quality against cost: the default schedule.
defaults: [base, _self_]

dataset:
  limit: 3
hydra:
  sweeper:
    params:
      task: sr,gaussian_blur,inpaint_random,inpaint_box,motion_blur,phase_retrieval
      budget: 0.5,1,2,4
