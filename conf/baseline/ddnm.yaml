name: ddnm
_target_: acdc_exp.solvers.ddnm.ddnm
steps: 100
eta: 0.85
cutoff: 0.03  # singular values below it count as 0
travel_length: 1
travel_repeats: 1  # 1: no time travel
search: {eta: [0.1, 1.0], cutoff: [0.003, 0.5]}
