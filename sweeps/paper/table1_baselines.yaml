# @package _global_
# Table 1: the baselines that use the diffusion prior.
defaults: [base, _self_]

hydra:
  sweeper:
    params:
      dataset: ffhq,imagenet
      task: sr,inpaint_random,motion_blur,gaussian_blur,inpaint_box,phase_retrieval
      baseline: daps,dps,ddrm,diffpir,reddiff,dcdp,pmc
