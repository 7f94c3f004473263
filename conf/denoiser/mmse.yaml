name: mmse
_target_: acdc_exp.denoisers.Mmse
sigma: null  # null: the level that the prior was trained for
rescale: true  # with pgd: shrink an operator of norm 1 or more to 0.99; false: refuse it
relaxation: {default: 1, ct: 0.15}  # below 1, the denoiser is mixed with the identity
equalise: {default: false, ct: true}  # with pgd: weigh a sinogram's residual by the ramp filter
