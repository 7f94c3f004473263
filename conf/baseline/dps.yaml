name: dps
_target_: acdc_exp.solvers.dps.dps
steps: 1000
zeta: {default: 0.3, inpaint_box: 0.5, inpaint_random: 0.5, phase_retrieval: 1.0}
search: {zeta: [0.1, 100.0]}
