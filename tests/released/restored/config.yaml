mode: restore
input: /study/photos/a.png
out: /study/restored
seed: 0
batch_size: auto
device: auto
precision: auto
compile: false
metrics:
- psnr
- ssim
- lpips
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
  name: sr
  _target_: acdc_exp.operators.Downsampling
  noise_std: auto
  factor: 2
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
  name: dpir
  _target_: acdc_exp.solvers.dpir.dpir
  steps: 3
  weight: 0.23
  sigma_start: 0.3843
  least_sigma: 0.03137
  ensemble: true
