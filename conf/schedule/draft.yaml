# The default in half the calls.
defaults:
  - fast
  - _self_

name: draft
anneal:
  default: 6
  sr: {default: 3, cifar10: 2}
  gaussian_blur: 2
  circular_blur: 3
  motion_blur: 3
  inpaint_random: 4
  inpaint_box: 8
  ct: 8
  mri: 4
  saturated_blur: 8
  hdr: 12
  compression_quantization: 12
