mode: restore
out: /study/restored
wandb:
  mode: disabled
  project: acdc_exp
  entity: null
  group: null
seed: 0
device: auto
precision: auto
compile: false
budget: 1
runs: 1
preset: auto
label: null
shard: 0
shards: 1
input: /study/photos/a.png
uncertainty: false
task:
  photons: null
  correlation: 0
  name: denoise
  _target_: acdc_exp.tasks.pointwise.Denoising
  noise_std: 0.0784313725490196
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
  sigma_start: 0.7
  sigma_end: 0.05
  sigma_gain: 1
  path: null
  anneal: 0
  hold: 1
  decay: 1
  follow_noise: 1
  rho: 0.335
  rho_gain: 1
  rho_power: 2.5
  rho_growth: 1
  rho_threshold: 0.99
  dual_step: 1.1
  warm_start: true
  average: 1
  chains: null
  turns: true
  recolour: true
  similar: 0.35
  sharpness: null
  least_detail: -0.4
  most_detail: 0
  starts: 0
  generations: 0
  polish: false
  ac_noise: 0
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
