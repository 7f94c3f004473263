# @package _global_
# The paper's operators and image size, with the default method and the bundled prior. The Makefile lists the tasks.
data: ${oc.env:DATA,data}
bkse: ${data}/GOPRO_wVAE.pth
dataset:
  path: ${data}/${dataset.name}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      prior: compact
