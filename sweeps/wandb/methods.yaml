# wandb sweep sweeps/wandb/methods.yaml, then wandb agent ID on as many machines as you like.
name: acdc methods
method: grid
metric: {name: psnr, goal: maximize}
command: ["${env}", acdc, wandb.mode=online, dataset=crops, sizes=px64, "${args_no_hyphens}"]
parameters:
  task: {values: [sr, gaussian_blur, inpaint_random]}
  baseline: {values: [acdc, dps, daps, ddrm, diffpir, dpir]}
