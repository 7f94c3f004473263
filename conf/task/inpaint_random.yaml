name: inpaint_random
_target_: acdc_exp.tasks.inpainting.RandomInpainting
noise_std: {default: 0.05, restore: auto}  # for images in [-1, 1]
missing: 0.7
mask: null  # a file, white where pixels are missing, in place of a random mask
pick: null  # which array of a .mat or .npz file
invert_mask: null  # true: black marks what is missing; false: white does, however much that is
