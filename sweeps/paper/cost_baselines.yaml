# @package _global_
# Quality against cost: the baselines.
defaults: [base, _self_]

hydra:
  sweeper:
    params:
      dataset: ffhq
      task: sr,gaussian_blur,inpaint_random,inpaint_box,motion_blur,phase_retrieval
      baseline: daps,dps,ddrm,diffpir,reddiff,dcdp,pmc
      budget: 0.1,0.3,1
