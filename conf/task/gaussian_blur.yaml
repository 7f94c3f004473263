name: gaussian_blur
_target_: acdc_exp.tasks.blur.GaussianBlur
noise_std: {default: 0.05, restore: auto}  # for images in [-1, 1]
std:
  default: ${sizes.std}
  restore: null  # estimated
kernel_size: ${sizes.kernel_size}
kernel: null  # a file, in place of the Gaussian
pick: null  # which array of a .mat or .npz file
blind: false  # hide the blur from the method
impulse: null  # the fraction of pixels that a simulation sets to black or white
defects: null  # false: do not look for outliers, banding and a wrong PSF
