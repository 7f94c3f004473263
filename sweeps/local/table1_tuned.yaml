# @package _global_
# The main tasks: every method, tuned alike.
defaults: [base, _self_]

hydra:
  sweeper:
    params:
      task: sr,inpaint_random,motion_blur,gaussian_blur,inpaint_box,phase_retrieval
      baseline: hqs,pgd,dps,daps,ddrm,diffpir,reddiff,dpir,dcdp,pmc,snore,pigdm,ddnm,sitcom,pnpdm,pnp_flow
