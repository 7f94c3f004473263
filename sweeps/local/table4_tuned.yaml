# @package _global_
# The other tasks: every method, tuned alike.
defaults: [base, _self_]

hydra:
  sweeper:
    params:
      task: hdr,saturated_blur,denoise,compression_quantization,circular_blur,ct
      baseline: hqs,pgd,dps,daps,ddrm,diffpir,reddiff,dpir,dcdp,pmc,snore,pigdm,ddnm,sitcom,pnpdm,pnp_flow
