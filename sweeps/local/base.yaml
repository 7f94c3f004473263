# @package _global_
# Small real images and the bundled prior: nothing to download but LPIPS's VGG.
defaults:
  - override /sizes: px64
  - override /dataset: crops

dataset:
  path: ${oc.env:DATA,null}
hydra:
  mode: MULTIRUN
