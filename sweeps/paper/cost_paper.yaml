# @package _global_
# Quality against cost: the paper's schedule, by its W.
defaults: [base, _self_]

hydra:
  sweeper:
    params:
      dataset: ffhq
      task: sr,gaussian_blur,inpaint_random,inpaint_box,motion_blur,phase_retrieval
      schedule.anneal: 5,10,50,100,200,300,400,500
      denoiser: acdc_tweedie,acdc_ode
