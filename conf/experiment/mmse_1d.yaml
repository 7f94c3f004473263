# @package _global_
# Figures 1 and 2 of Pritchard and Parhi, at their own scale.
defaults:
  - override /dataset: mixture
  - override /network: potential_1d

mode: mmse
study:
  name: mmse_1d
  mixtures:  # each with Gaussian and with Laplace components
    one: {weights: [1], means: [0]}
    three: {weights: [0.2, 0.6, 0.2], means: [-3, 0, 3]}
    two: {weights: [0.5, 0.5], means: [-2, 2]}
