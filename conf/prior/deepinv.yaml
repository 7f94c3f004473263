name: deepinv
_target_: acdc_exp.priors.deepinv_models.load_deepinv
model: DRUNet  # a denoiser of deepinv.models
path: null  # its state dict; null: deepinv's pretrained weights
options: {}  # arguments of its constructor, such as +prior.options.in_channels=1
max_sigma: null  # on the scale of [-1, 1]; null: no limit
multiple: null  # images are padded to a multiple of it; null: what the model needs
