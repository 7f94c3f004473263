# @package _global_
# What AC and DC add, under the paper's schedule.
defaults: [base, _self_]

schedule:
  x_update: fast
hydra:
  sweeper:
    params:
      task: sr,gaussian_blur,inpaint_box,motion_blur,saturated_blur,phase_retrieval
      denoiser: acdc_tweedie,ac_only,tweedie
      schedule: paper
