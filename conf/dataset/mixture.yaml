# Fresh draws of single numbers, for mode=train with network=potential_1d.
name: mixture
_target_: acdc_exp.priors.mixture.Mixture
family: gaussian  # or laplace
weights: [0.5, 0.5]
means: [-2, 2]
scale: 1
