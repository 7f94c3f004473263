name: motion_blur
_target_: acdc_exp.tasks.blur.MotionBlur
noise_std: {default: 0.05, restore: auto}  # for images in [-1, 1]
kernel_size: ${sizes.kernel_size}
intensity: 0.5
kernel: null  # a file, in place of a random shake for each image; mode=restore estimates it otherwise
pick: null  # which array of a .mat or .npz file
blind: false  # hide the kernel from the method
impulse: null  # the fraction of pixels that a simulation sets to black or white
defects: null  # false: do not look for outliers, banding and a wrong PSF
