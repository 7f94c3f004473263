# @package _global_
# Table 1: our method.
defaults: [base, _self_]

hydra:
  sweeper:
    params:
      dataset: ffhq,imagenet
      task: sr,inpaint_random,motion_blur,gaussian_blur,inpaint_box,phase_retrieval
      denoiser: acdc_tweedie,acdc_ode
