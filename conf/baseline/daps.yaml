name: daps
_target_: acdc_exp.solvers.daps.daps
steps: 400  # with ode_steps, DAPS-4K
ode_steps: 10
langevin_steps: 100
rate: {default: 5e-5, sr: 1e-4, gaussian_blur: 1e-4, inpaint_random: 1e-4, hdr: 2e-5, saturated_blur: 2e-5, compression_quantization: 1e-5}
tau: 0.01
sigma_start: 100
sigma_end: 0.1
search: {tau: [0.004, 0.2], sigma_start: [0.3, 100.0], rate: [1.0e-05, 0.005]}
