name: cifar10
_target_: acdc_exp.priors.diffusion.load_diffusers
path: google/ddpm-cifar10-32  # or a local copy
