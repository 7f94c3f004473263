# @package _global_
# Table 4: the baselines.
defaults: [base, _self_]

hydra:
  sweeper:
    params:
      dataset: ffhq,imagenet
      task: hdr,nonlinear_blur
      baseline: daps,dps,reddiff,pmc
