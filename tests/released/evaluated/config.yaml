mode: eval
input: null
out: /study/evaluated
seed: 0
batch_size: auto
device: auto
precision: auto
compile: false
metrics:
- psnr
- ssim
curves: false
stages: null
budget: 1
label: null
dry_run: false
runs: 1
preset: published
shard: 0
shards: 1
wandb:
  mode: disabled
  project: acdc_exp
  entity: null
  group: null
task:
  name: motion_blur
  _target_: acdc_exp.operators.drawn.motion_blur
  noise_std: 0.05
  kernel_size: 9
  intensity: 0.5
  kernel: null
dataset:
  name: folder
  _target_: acdc_exp.data.datasets.folder
  path: /study/photos
  size: null
  start: 0
  limit: null
prior:
  name: mixture
  _target_: acdc_exp.priors.mixture.Mixture
  family: gaussian
  weights:
  - 0.5
  - 0.5
  means:
  - -0.5
  - 0.5
  scale: 0.25
baseline:
  name: acdc
  _target_: acdc_exp.solvers.admm.admm
denoiser:
  name: acdc_tweedie
  _target_: acdc_exp.denoisers.AcDc
  final: tweedie
  dc_steps: 10
  dc_rate: 0.0005
schedule:
  name: fast
  spacing: karras
  sigma_start: 0.7
  sigma_end: 0.06
  anneal: 4
  hold: 0
  decay: 1
  follow_noise: 0.6
  rho: 0.335
  rho_power: 2.5
  rho_growth: 1
  rho_threshold: 0.99
  dual_step: 1.1
  warm_start: true
  average: 2
  chains: 1
  sharpness: null
  least_detail: -0.4
  most_detail: 0
  starts: 0
  generations: 0
  polish: false
  ac_noise: 0.75
  antithetic: true
  dc_noise: 0
  dc_calls: 0
  ode_steps: 3
  x_update: fast
  adam:
    rate: 0.1
    steps: 1000
    tolerance: 0.1
    clip: false
