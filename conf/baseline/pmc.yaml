name: pmc
_target_: acdc_exp.solvers.pmc.pmc
# Nothing is published for these tasks; the values are scaled from the authors' compressed sensing.
steps: 4000
variant: red  # or pnp
gamma: 5e-5
alpha: 1111
sigma_start: 157
sigma_end: 0.03
decay: 0.99
search: {gamma: [1.0e-05, 0.02], alpha: [20.0, 50000.0], sigma_end: [0.02, 0.5]}
