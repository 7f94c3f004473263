name: pnp_flow
_target_: acdc_exp.solvers.pnp_flow.pnp_flow
steps: 100
rate: 1.0  # in units of 1/|A|^2
alpha: {default: 0.01, denoise: 0.8, sr: 0.3, inpaint_box: 0.5}
noise_samples: 5
search: {rate: [0.3, 4.0], alpha: [0.01, 1.0]}
