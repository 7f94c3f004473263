# @package _global_
# Box inpainting drawn towards another face: the first, which the sweep skips.
defaults: [base, _self_]

dataset:
  start: 1
  limit: 3
term:
  reference: ${first_image:${dataset.path}}
hydra:
  sweeper:
    params:
      dataset: ffhq
      task: inpaint_box
      term: lpips
      term.weight: 0,1,10
