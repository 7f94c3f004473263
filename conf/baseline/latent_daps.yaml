# The authors' values for an LDM at 256×256. A task that they do not list takes those of motion blur.
name: latent_daps
_target_: acdc_exp.solvers.latent_daps.latent_daps
steps: 50
ode_steps: 2
mcmc_steps: {default: 49, sr: 24, gaussian_blur: 35, inpaint_box: 15, inpaint_random: 38, hdr: 38, nonlinear_blur: 80, phase_retrieval: 65}
rate: {default: 2.4e-5, sr: 1.35e-4, gaussian_blur: 2.7e-6, inpaint_box: 9.02e-6, inpaint_random: 8.4e-6, hdr: 4.52e-6, nonlinear_blur: 3.71e-6, phase_retrieval: 2.1e-5}
final_rate_ratio: {default: 0.041, sr: 0.023, gaussian_blur: 0.95, inpaint_box: 0.13, inpaint_random: 0.013, hdr: 0.015, nonlinear_blur: 0.024, phase_retrieval: 0.12}
momentum: {default: 0.45, sr: 0.86, gaussian_blur: 0.95, inpaint_box: 0.74, inpaint_random: 0.92, hdr: 0.58, nonlinear_blur: 0.91, phase_retrieval: 0.41}
tau: 0.01
max_gradient: 1  # null: no clipping
sigma_start: 10
sigma_end: 0.1
search: {tau: [0.004, 0.2], rate: [1.0e-06, 0.001], momentum: [0.1, 0.98], sigma_start: [0.5, 14.0]}
