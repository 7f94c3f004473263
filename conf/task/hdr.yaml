name: hdr
_target_: acdc_exp.operators.HighDynamicRange
noise_std: 0.05  # for images in [-1, 1]
