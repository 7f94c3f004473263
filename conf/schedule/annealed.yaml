# Values found by search for every task, with nothing learned. The default entries are those of SR and the blurs.
defaults:
  - fast
  - _self_

name: annealed
anneal: {default: 16, sr: 16, gaussian_blur: 16, circular_blur: 16, motion_blur: 16, ct: 16, mri: 16, inpaint_random: 15, inpaint_box: 15}
sigma_start: {default: 0.7, inpaint_random: 0.66, inpaint_box: 3.0, ct: 1.5}
sigma_end: {default: 0.09, gaussian_blur: 0.07, motion_blur: 0.06, circular_blur: 0.06, inpaint_random: 0.45, inpaint_box: 0.35}
rho: {default: 0.335, inpaint_random: 1.3, inpaint_box: 20.0, saturated_blur: 0.67}
dual_step: {default: 1.1, inpaint_random: 1.6, inpaint_box: 1.5}
average: {default: 6}
polish: {default: false, inpaint_random: true, inpaint_box: true}
ac_noise: {default: 0.75, inpaint_random: 0.2, inpaint_box: 0.4}
turns: false
search: {rho_gain: null, sigma_gain: null, rho: [0.01, 500.0], sigma_end: [0.02, 0.5], sigma_start: [0.04, 10.0]}
