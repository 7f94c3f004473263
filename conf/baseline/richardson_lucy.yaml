name: richardson_lucy
_target_: acdc_exp.solvers.richardson_lucy.richardson_lucy
steps: 50  # stopping early is its only regularisation
search: {steps: [2, 300]}
