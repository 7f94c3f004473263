name: tv
_target_: acdc_exp.solvers.classical.total_variation
steps: 50
weight: 10.0
search: {weight: [0.3, 300.0]}
