name: dcdp
_target_: acdc_exp.solvers.dcdp.dcdp
# The default column is that of nonlinear blur.
steps: {default: 200, sr: 10, gaussian_blur: 10, motion_blur: 10, denoise: 10, inpaint_box: 20, inpaint_random: 20}
data_steps: {default: 100, inpaint_box: 50, inpaint_random: 50}
rate:
  default: 0.00305
  sr: 0.163
  gaussian_blur: 1.017
  motion_blur: 1.017
  denoise: 1.017
  inpaint_box: 0.0102
  inpaint_random: 0.0102
  phase_retrieval: 0.00226
first_time: {default: 1000, sr: 400, gaussian_blur: 400, motion_blur: 400, denoise: 400, inpaint_box: 700, inpaint_random: 700}
last_time: {default: 50, sr: 0, gaussian_blur: 0, motion_blur: 0, denoise: 0, inpaint_box: 0, inpaint_random: 0, phase_retrieval: 20}
purify_steps: 20
search: {last_time: [4, 200], rate: [0.0003, 3.0], first_time: [20, 1000]}
