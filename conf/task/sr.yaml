name: sr
_target_: acdc_exp.tasks.super_resolution.SuperResolution
noise_std: {default: 0.05, restore: auto}  # for images in [-1, 1]
factor: ${sizes.factor}
impulse: null  # the fraction of pixels that a simulation sets to black or white
defects: null  # false: do not look for outliers and banding
