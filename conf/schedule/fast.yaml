# The default. What is null comes from a small learned network, which looks at the noise and at how the operator acts.
# Most nonlinear tasks do better with values found by search. Phase retrieval first searches for a start,
# which takes more calls than the run itself.
# Denoising is one call at the noise level.
defaults:
  - paper
  - _self_

name: fast
spacing: karras
anneal:
  default: 12
  sr: {default: 6, cifar10: 4}  # whose calls are slow
  gaussian_blur: 4
  circular_blur: 6
  motion_blur: 6
  inpaint_random: 8
  ct: 16
  mri: 8
  inpaint_box: 16
  saturated_blur: 16
  hdr: 24
  compression_quantization: 24
  nonlinear_blur: 48
  phase_retrieval: 120
  denoise: 0
hold: {default: 0, denoise: 1}
sigma_start:
  default: null
  hdr: 3.0
  compression_quantization: 0.8
  nonlinear_blur: 2.0
  phase_retrieval: 0.25
  denoise: 0.7
sigma_end:
  default: null
  hdr: 0.07
  compression_quantization: 0.09
  nonlinear_blur: 0.09
  phase_retrieval: 0.16
  denoise: 0.05
follow_noise: {default: 0.6, inpaint_random: 0, inpaint_box: 0, denoise: 1}
rho:
  default: null
  inpaint_box: null
  inpaint_random: null
  saturated_blur: null
  hdr: 36.0
  compression_quantization: 10.0
  nonlinear_blur: 0.67
  phase_retrieval: 1.1
  denoise: 0.335
rho_power: {default: 2.5, inpaint_random: 2.4, inpaint_box: 1.8, hdr: 1.5, compression_quantization: 1.5, phase_retrieval: 2}
dual_step:
  default: null
  hdr: 0.75
  compression_quantization: 1.1
  nonlinear_blur: 1.1
  phase_retrieval: 1
  denoise: 1.1
warm_start: true
average: {default: null, hdr: 6, compression_quantization: 6, nonlinear_blur: 6, phase_retrieval: 60, denoise: 1}
starts: {default: 0, phase_retrieval: 48}
generations: {default: 0, phase_retrieval: 1}
polish:
  default: null
  hdr: false
  compression_quantization: false
  nonlinear_blur: false
  phase_retrieval: false
  denoise: false
ac_noise:
  default: null
  hdr: 1.0
  compression_quantization: 1.1
  nonlinear_blur: 0.75
  phase_retrieval: 0.65
  denoise: 0
antithetic: true
turns: true
dc_noise: 0
dc_calls: 0
ode_steps: 3
x_update: fast
