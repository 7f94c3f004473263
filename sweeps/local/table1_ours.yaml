# @package _global_
# The main tasks: our default schedule.
defaults: [base, _self_]

hydra:
  sweeper:
    params:
      task: sr,inpaint_random,motion_blur,gaussian_blur,inpaint_box,phase_retrieval
      denoiser: acdc_tweedie,acdc_ode
