# @package _global_
# Table 1: DPIR, with its own prior.
defaults: [base, _self_]

hydra:
  sweeper:
    params:
      dataset: ffhq,imagenet
      task: sr,gaussian_blur
      baseline: dpir
      prior: drunet
