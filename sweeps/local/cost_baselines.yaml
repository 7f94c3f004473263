# @package _global_
# Quality against cost: the tuned baselines.
defaults: [base, _self_]

dataset:
  limit: 3
hydra:
  sweeper:
    params:
      task: sr,gaussian_blur,inpaint_random,inpaint_box,motion_blur,phase_retrieval
      baseline: dps,daps,ddrm,diffpir,reddiff,dpir,dcdp,pmc,pigdm,ddnm,sitcom,pnpdm,pnp_flow
      budget: 0.25,0.5,1
