# @package _global_
# A few images: the ODE denoiser.
defaults: [base, _self_]

dataset:
  limit: 3
hydra:
  sweeper:
    params:
      dataset: ffhq,imagenet
      task: sr,inpaint_random,motion_blur,inpaint_box
      denoiser: acdc_ode
