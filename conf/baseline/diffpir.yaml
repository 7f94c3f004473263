name: diffpir
_target_: acdc_exp.solvers.diffpir.diffpir
steps: {default: 100, inpaint_box: 20, inpaint_random: 20}
weight: {default: 7, sr: 8, inpaint_box: 1, inpaint_random: 1}
zeta: {default: 0.3, sr: 0.25, inpaint_box: 1, inpaint_random: 1}
search: {weight: [0.1, 1000.0], zeta: [0.02, 1.0]}
