# @package _global_
# The other tasks: our default schedule.
defaults: [base, _self_]

hydra:
  sweeper:
    params:
      task: hdr,saturated_blur,denoise,compression_quantization,circular_blur,ct
      denoiser: acdc_tweedie,acdc_ode
