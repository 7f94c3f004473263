# A value written as {default: ..., TASK: ...} is a table: each task (or else mode, or prior) takes its own entry.
defaults:
  - _self_
  - task: gaussian_blur
  - sizes: paper
  - baseline: acdc
  - denoiser: acdc_tweedie
  - schedule: fast  # for hqs and pgd: annealed, since what is learned is made for ADMM
  - prior: compact
  - dataset: demo
  - term: none
  - train: prior
  - network: compact
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

mode: eval  # restore, tune, train, diagnose or report
out: null  # the run directory; null: outputs/DATASET_TASK_METHOD_HASH
input: null  # mode=restore: a file or a directory of them. mode=report: where the runs are
label: null  # the method's name in reports
preset: auto  # tuned values for baselines that have some; published, tuned, or a run directory of mode=tune
seed: 0
batch_size: auto
device: auto  # cpu, cuda, cuda:1, ...
precision: auto  # of the prior's network: fp32, bf16 or fp16
compile: false  # torch.compile the network; it takes about a minute to start
metrics: [psnr, ssim, lpips]  # also lpips_vgg, psnr_y, ssim_y, residual, fid, kid, fd_dino, or module.function
crop: 0  # the border that scores leave out
export: false  # save each measurement with its operator, for other programs
curves: false  # score every iteration too, into history.csv
stages: null  # an iteration at which to save the denoiser's stages
runs: 1
samples: null  # a number of posterior samples, saved with their mean and standard deviation
uncertainty: false  # a map of the likely error, at five times the cost
budget: 1  # multiplies the method's number of steps
nfe: null  # in place of budget: the most steps that take at most this many calls of the prior
dry_run: false
shard: 0  # this job takes every `shards`-th image, starting with this one
shards: 1
jobs: 2  # at a time, under hydra/launcher=local

task:  # what every task takes, beside the keys of its own file
  noise_255: null  # noise_std in levels of 255
  photons: null  # shot noise: the count at white
  correlation: 0  # in pixels

tune:
  trials: 30
  minutes: null  # the budget instead, if set
  objective: psnr  # a metric, or weights such as {psnr: 1, lpips: -10}
  near: null  # search only within this factor of the present values

report:
  across: auto  # in paper.tex: dataset, task, noise or method
  intervals: false  # ± a 95% interval over the images
  spread: false  # ± the standard deviation between seeds
  seeds: null  # a list; null: those that all methods share
  methods: null  # the rows, in order: [dps, acdc], or {dps: DPS, acdc: Ours} to rename them
  reference: null  # a method, from which paired differences are given
  published: []  # methods whose scores in the AC-DC paper are added as rows, such as [acdc_tweedie, daps]
  images: null  # file names, for the image comparison
  zoom: []  # [left, top, size] or null for each of those images; null: where the methods differ most
  x: null  # a swept key, against which the metrics are plotted
  y: null  # the plotted metrics; null: the first three
  width: 3.25  # of the figures, in inches

diagnose:
  pairs: 1000  # for the score's smoothness
  probes: 8  # images for the other measurements
  sigma: null  # null: where the schedule's annealing ends
  smoothness: null  # M, if it is known; null: the largest ratio that is sampled

wandb:
  mode: offline  # online or disabled
  project: acdc_exp
  entity: null
  group: null

hydra:
  callbacks:
    sweep: {_target_: acdc_exp.config.launching.Sweep}
  output_subdir: null  # the run directory has config.yaml
  run:
    dir: .
  sweep:
    dir: outputs/hydra/${now:%Y-%m-%d_%H-%M-%S}
    subdir: ${hydra.job.num}
  job:
    name: acdc
    chdir: false
  help:
    header: |
      acdc: image restoration by plug-and-play ADMM with a diffusion prior.

        acdc                                    restore the demo's photographs
        acdc task=sr dataset=folder dataset.path=photos dataset.size=256
        acdc -m task=sr,hdr schedule=fast,paper a sweep
