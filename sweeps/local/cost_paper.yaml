# @package _global_
# Quality against cost: the paper's schedule, by its W.
defaults: [base, _self_]

schedule:
  x_update: fast
dataset:
  limit: 3
hydra:
  sweeper:
    params:
      task: sr,gaussian_blur,inpaint_random,inpaint_box,motion_blur,phase_retrieval
      schedule: paper
      schedule.anneal: 5,10,50
      denoiser: acdc_tweedie,acdc_ode
