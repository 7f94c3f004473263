# @package _global_
# As the authors' code runs by default.
defaults:
  - paper@schedule
  - _self_
  - override /denoiser: acdc_ode

schedule:
  name: official
  spacing: karras
  anneal: {default: 200}
  hold: 20
  ode_steps: 5
