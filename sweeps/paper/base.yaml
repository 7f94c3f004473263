# @package _global_
# The paper's images and priors, from the directory that `make data` fills.
defaults:
  - override /schedule: paper

data: ${oc.env:DATA,data}
bkse: ${data}/GOPRO_wVAE.pth
dataset:
  path: ${data}/${dataset.name}
prior:
  path: ${data}/${prior.name}.pt
preset: published
hydra:
  mode: MULTIRUN
