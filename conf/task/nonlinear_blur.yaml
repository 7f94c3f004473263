name: nonlinear_blur
_target_: acdc_exp.tasks.blur.NonlinearBlur
noise_std: {default: 0.05, restore: auto}  # for images in [-1, 1]
path: ${oc.select:bkse,null}  # the bkse weights, GOPRO_wVAE.pth
