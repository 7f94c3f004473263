# @package _global_
# Quality against cost: DPIR, with the same prior.
defaults: [base, _self_]

hydra:
  sweeper:
    params:
      dataset: ffhq
      task: sr,gaussian_blur,inpaint_random,inpaint_box,motion_blur,phase_retrieval
      baseline: dpir
      budget: 0.5,1,2,4
