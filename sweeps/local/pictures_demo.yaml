# @package _global_
# Whole photographs, side by side.
defaults: [base, _self_]

dataset:
  size: 128
  limit: 2
hydra:
  sweeper:
    params:
      dataset: demo
      task: sr,motion_blur,inpaint_random,inpaint_box
      baseline: acdc,dps,daps,ddrm,diffpir,reddiff,dpir,dcdp,pmc
