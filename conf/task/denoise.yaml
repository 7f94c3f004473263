name: denoise
_target_: acdc_exp.tasks.pointwise.Denoising
noise_std: {default: 0.05, restore: auto}  # for images in [-1, 1]
jpeg_quality: null  # from 1 to 100: JPEG compression in place of the noise; mode=restore estimates it
impulse: null  # the fraction of pixels that a simulation sets to black or white
defects: null  # false: do not look for outliers and banding
