name: dpir
_target_: acdc_exp.solvers.dpir.dpir
steps: {default: 24, gaussian_blur: 8, motion_blur: 8}
weight: 0.23
sigma_start: 0.3843  # 49/255 on [0, 1]
least_sigma: {default: 0, sr: null}  # null: the scale factor, in levels of 255
ensemble: true  # a different flip or turn at each step; never with the face prior
search: {weight: [0.01, 10.0], sigma_start: [0.1, 20.0], least_sigma: [0.02, 0.4]}
