# The authors' values for an LDM at 256×256. Theirs for Stable Diffusion at 512×512 equal omega=0.5 gamma=0.05 here.
name: psld
_target_: acdc_exp.solvers.psld.psld
steps: 1000
omega: {default: 0.1, sr: 0.9}
gamma: 0.1
eta: 0
search: {omega: [0.01, 30.0], gamma: [0.001, 3.0]}
