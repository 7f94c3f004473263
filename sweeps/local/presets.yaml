# @package _global_
# Retunes the bundled presets, near their present values.
defaults: [base, _self_]

mode: tune
dataset: {limit: 3}
tune: {trials: 12, near: 2.5, objective: {psnr: 1, lpips: -10}}
hydra:
  sweeper:
    params:
      task: sr,inpaint_random,motion_blur,gaussian_blur,inpaint_box,phase_retrieval,hdr,saturated_blur,denoise,compression_quantization,circular_blur,ct
      baseline: hqs,pgd,dps,daps,ddrm,diffpir,reddiff,dpir,dcdp,pmc,snore,tv,pigdm,ddnm,sitcom,pnpdm,pnp_flow
