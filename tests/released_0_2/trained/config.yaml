mode: train
out: /study/trained
wandb:
  mode: disabled
  project: acdc_exp
  entity: null
  group: null
seed: 0
device: auto
precision: fp32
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
  pause_minutes: null
  batch: 6
  through_solver: 0.55
  real_noise: 0.17
  grey: 0.3
  sigma_spread: 1.1
  other_budgets: 0.15
  log_loss: true
  crop: 16
  optimizer: muon
  rate: 0.03
  final_rate: 0
  decay: linear
  ema: 0.999
  distil: 0
  held_out: 8
  save_minutes: 1
  workers: null
  graphs: false
  augment:
    flip: true
    rotate: true
    least_scale: 0.5
    most_scale: 1.4
    shuffle_colours: 0.2
    tone: 0.4
    jpeg: 0.35
    drawings: 0.12
    looks: 0
    negatives: 0
network:
  name: compact
  _target_: acdc_exp.priors.edm.CompactPrior
  widths:
  - 8
  - 8
  blocks:
  - 1
  - 1
