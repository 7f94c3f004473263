mode: eval
out: /study/evaluated
wandb:
  mode: disabled
  project: acdc_exp
  entity: null
  group: null
seed: 0
device: auto
precision: fp32
compile: false
budget: 1
runs: 1
preset: auto
label: null
shard: 0
shards: 1
batch_size: auto
metrics:
- psnr
curves: false
stages: null
dry_run: false
crop: 0
export: false
uncertainty: false
task:
  photons: null
  correlation: 0
  name: sr
  _target_: acdc_exp.tasks.enlarging.SuperResolution
  noise_std: 0.05
  factor: 2
dataset:
  name: folder
  _target_: acdc_exp.data.datasets.folder
  path: /study/photos
  size: null
  start: 0
  limit: 1
prior:
  name: compact
  _target_: acdc_exp.priors.checkpoint.load_trained
  path: null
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
  sigma_start: null
  sigma_end: null
  sigma_gain: 1
  path: null
  anneal: 6
  hold: 0
  decay: 1
  follow_noise: 0.6
  rho: null
  rho_gain: 1
  rho_power: 2.5
  rho_growth: 1
  rho_threshold: 0.99
  dual_step: null
  warm_start: true
  average: null
  chains: 1
  turns: true
  recolour: true
  similar: 0
  sharpness: null
  least_detail: -0.4
  most_detail: -0.3
  starts: 0
  generations: 0
  polish: null
  ac_noise: null
  antithetic: true
  dc_noise: 0
  dc_calls: 0
  ode_steps: 3
  x_update: fast
  adam:
    rate: 0.03
    steps: 1000
    tolerance: 0.1
    clip: false
