name: snore
_target_: acdc_exp.solvers.snore.snore
steps: {default: 1500, sr: 400, inpaint_box: 500, inpaint_random: 500}
hold: {default: 0.2, sr: 0.25, inpaint_box: 0.6, inpaint_random: 0.6}  # 300 steps; 100 for sr
form: {default: gradient, sr: prox}
step: {default: 0.1, sr: 1, inpaint_box: 1, inpaint_random: 1}
relative_sigma: {default: true, inpaint_box: false, inpaint_random: false}
sigma_start: {default: 1.8, sr: 4, inpaint_box: 0.392, inpaint_random: 0.392}
sigma_end: {default: 0.5, sr: 2, inpaint_box: 0.0392, inpaint_random: 0.0392}
weight_start: {default: 0.1, sr: 0.02, inpaint_box: 0.075, inpaint_random: 0.075}
weight_end: {default: 1, sr: 0.3, inpaint_box: 0.2, inpaint_random: 0.2}
search: {step: [0.03, 30.0], weight_end: [0.02, 10.0], weight_start: [0.01, 10.0]}
