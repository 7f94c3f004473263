# @package _global_
# A few images, side by side.
defaults: [base, _self_]

dataset:
  limit: 3
hydra:
  sweeper:
    params:
      dataset: ffhq,imagenet
      task: sr,inpaint_random,motion_blur,inpaint_box
      baseline: acdc,daps,dps,ddrm,diffpir,reddiff,dpir,dcdp,pmc
