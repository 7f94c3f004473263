# Every pixel is an independent draw; the denoiser is exact.
name: mixture
_target_: acdc_exp.priors.mixture.Mixture
family: gaussian  # or laplace
weights: [0.5, 0.5]
means: [-0.5, 0.5]
scale: 0.25
