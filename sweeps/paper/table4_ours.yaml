# @package _global_
# Table 4: our method.
defaults: [base, _self_]

hydra:
  sweeper:
    params:
      dataset: ffhq,imagenet
      task: hdr,nonlinear_blur
      denoiser: acdc_tweedie,acdc_ode
