name: reddiff
_target_: acdc_exp.solvers.reddiff.reddiff
steps: 1000
weight: 0.25
rate: 0.5
pseudo_inverse: {default: false, sr: true}  # where to start, in place of the first guess
search: {weight: [0.01, 100.0], rate: [0.003, 1.0]}
