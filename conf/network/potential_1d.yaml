# @package _global_
# The source's network and training for scalars. The other potentials start from this file.
precision: fp32
network:
  name: potential_1d
  _target_: acdc_exp.priors.potential.PotentialPrior
  sigma: 1.0
  widths: [50, 50, 50, 50]
  kernels: [1, 1, 1, 1]
  strides: [1, 1, 1, 1]
  dense: null  # the width of a last layer that sees the whole image
  side: null  # of the images, which that layer needs
  affine: true  # whether the potential has a term linear in the input
  beta: 10  # the sharpness of softplus
  convex: false
  log_init: null  # the weights that convexity constrains start near exp of this; null: PyTorch's default
  unit_range: false  # whether the network sees [-1, 1] as [0, 1]
  residual: false  # the potential is half the squared norm minus the network; never convex by construction
train:
  steps: 1000
  batch: 2000
  optimizer: adam
  rate: 1e-3
  final_rate: 1e-4
  decay: step
  ema: 0
  augment: {flip: false, rotate: false, least_scale: 1, shuffle_colours: 0}
