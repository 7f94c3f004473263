name: diffusers
_target_: acdc_exp.priors.diffusion.load_diffusers
path: null  # a directory or a hub id
prompt: null  # for a text-conditional pipeline; null: unconditional
guidance_scale: 7.5  # towards the prompt; 1: no classifier-free guidance
