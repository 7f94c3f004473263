name: cg
_target_: acdc_exp.solvers.classical.least_squares
steps: 10
weight: 0.01
search: {steps: [2, 60], weight: [1.0e-5, 0.3]}
