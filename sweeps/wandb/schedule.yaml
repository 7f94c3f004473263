# wandb sweep sweeps/wandb/schedule.yaml, then wandb agent ID. Tune on images that you will not report on.
name: acdc schedule
method: bayes
metric: {name: psnr, goal: maximize}
run_cap: 40
command: ["${env}", acdc, wandb.mode=online, "${args_no_hyphens}"]
parameters:
  task: {value: sr}
  schedule.rho_gain: {distribution: log_uniform_values, min: 0.2, max: 5.0}
  schedule.sigma_gain: {distribution: log_uniform_values, min: 0.5, max: 2.0}
  schedule.ac_noise: {distribution: uniform, min: 0.01, max: 1.0}
