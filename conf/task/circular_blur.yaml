name: circular_blur
_target_: acdc_exp.tasks.blur.CircularBlur
noise_std: {default: 0.05, restore: auto}  # for images in [-1, 1]
std: 1.0
kernel_size: 3
gain: null  # 0.99 for the Gaussian, and 1 for a kernel
kernel: null  # a file, in place of the Gaussian
pick: null  # which array of a .mat or .npz file
