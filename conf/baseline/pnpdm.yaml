name: pnpdm
_target_: acdc_exp.solvers.pnpdm.pnpdm
# The authors' schedule for posterior sampling (black-hole imaging): rho falls by 0.93 a step.
# Their FFHQ tables use steps: 100, hold: 0.664 and rho_end: 0.3, whose samples are far wider than the posterior.
steps: 200
hold: 0.57
rho_start: 10
rho_end: 0.02
sde_steps: 100
sigma_end: 0.002
langevin_steps: 100  # with rate, for nonlinear operators
rate: 1e-4
search: {rho_start: [0.05, 10.0], rho_end: [0.01, 0.3], rate: [1.0e-05, 0.01]}
