name: sitcom
_target_: acdc_exp.solvers.sitcom.sitcom
steps: 20
adam_steps: 30
rate: 0.02
early_stopping: true  # when the residual reaches the noise level
search: {rate: [0.003, 0.5]}
