# The paper's, but for the five departures in docs/algorithm.md, where its authors' code is followed.
# saturated_blur, which is ours, takes the values of nonlinear_blur.
name: paper
spacing: linear
sigma_start: 10
sigma_end: 0.1
sigma_gain: 1
path: null  # a run directory with a learned schedule; null: the prior's own
anneal: {default: 100, phase_retrieval: 400, nonlinear_blur: 400, saturated_blur: 400}
hold: 10
decay: 1
follow_noise: 0
rho:
  default: 100
  inpaint_box: 500
  inpaint_random: 500
  hdr: 500
  nonlinear_blur: 300
  saturated_blur: 300
  compression_quantization: 10
rho_gain: 1
rho_power: 0
rho_growth: 1  # above 1: adaptive rho
rho_threshold: 0.99
dual_step: 1
warm_start: false
average: 1
chains: 1
turns: false
similar: 0
starts: 0
generations: 0
polish: false
ac_noise: 1
antithetic: false
dc_noise: 1
dc_calls: null  # one for each DC step
ode_steps: 10
x_update: adam
adam:
  rate: {default: 0.1, sr: 0.03, gaussian_blur: 0.05, hdr: 0.03, nonlinear_blur: 0.3, saturated_blur: 0.3}
  steps: {default: 1000, nonlinear_blur: 100, saturated_blur: 100}
  tolerance: {default: 0.1, hdr: 0.01}
  clip: {default: false, hdr: true}
search: {rho_gain: [0.1, 10.0], sigma_gain: [0.4, 2.5]}
