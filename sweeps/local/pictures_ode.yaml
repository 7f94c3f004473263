# @package _global_
# A few images: the ODE denoiser.
defaults: [base, _self_]

dataset:
  size: 128
  limit: 2
hydra:
  sweeper:
    params:
      dataset: demo
      task: sr,motion_blur,inpaint_random,inpaint_box
      denoiser: acdc_ode
