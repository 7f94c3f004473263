# @package _global_
# Table 5: with and without the corrections.
defaults: [base, _self_]

hydra:
  sweeper:
    params:
      dataset: ffhq
      task: sr,gaussian_blur,inpaint_box,motion_blur,nonlinear_blur,phase_retrieval
      denoiser: acdc_tweedie,ac_only,tweedie
