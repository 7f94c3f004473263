# @package _global_
# Box inpainting drawn towards a second view of the scene.
defaults: [base, _self_]

dataset:
  path: ${skimage:motorcycle_left.png}
term:
  reference: ${skimage:motorcycle_right.png}
hydra:
  sweeper:
    params:
      task: inpaint_box
      term: lpips
      term.weight: 0,10,100
