name: pigdm
_target_: acdc_exp.solvers.pigdm.pigdm
steps: 100
eta: 1.0
weight: 1.0  # of the guidance
search: {weight: [0.1, 5.0], eta: [0.2, 1.0]}
