mode: train
input: null
out: /study/trained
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
dataset:
  name: folder
  _target_: acdc_exp.data.datasets.folder
  path: /study/photos
  size: null
  start: 0
  limit: null
train:
  steps: 30
  minutes: 10
  batch: 16
  crop: 16
  optimizer: muon
  rate: 0.006
  final_rate: 0
  decay: linear
  ema: 0.999
  distil: 0
  held_out: 8
  save_minutes: 1
  augment:
    flip: true
    rotate: true
    least_scale: 0.5
    shuffle_colours: 0.1
network:
  name: compact
  _target_: acdc_exp.priors.edm.CompactPrior
  widths:
  - 4
  - 4
  blocks:
  - 1
  - 1
