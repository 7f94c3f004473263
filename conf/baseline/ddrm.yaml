name: ddrm
_target_: acdc_exp.solvers.ddrm.ddrm
steps: 20
eta: 0.85
eta_b: 1.0
cutoff: 0.03  # singular values below it count as 0
search: {eta: [0.1, 1.0], eta_b: [0.1, 1.0], cutoff: [0.003, 0.5]}
