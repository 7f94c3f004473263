# @package _global_
# Figures 5 and 6 of Pritchard and Parhi, with AC-DC beside them.
defaults:
  - override /task: ct
  - override /baseline: pgd
  - override /denoiser: mmse
  - override /prior: compact
  - override /dataset: ct
  - override /network: potential_ct

mode: mmse
study:
  name: mmse_ct
  loud_noise_std: 0.034  # the 2 of their convergence plot
  loud_denoiser: {relaxation: 1, equalise: false}  # the ramp would magnify such noise
  cutoffs: [0.3, 0.4, 0.55, 0.75, 1, 1.5, 3, 10]  # of the Hann windows tried
  diffusion_steps: 40000
task: {noise_std: 0.0034}  # their 0.2, on the unscaled sinogram of an image in [0, 1]
schedule: {anneal: 1000}
metrics: [psnr, ssim]
dataset:
  split: {default: test, train: train}
  size: 512
  limit: {default: 25, train: null}
