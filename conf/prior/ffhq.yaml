name: ffhq
_target_: acdc_exp.priors.adm.load_adm
variant: ffhq
path: null  # a local checkpoint; null: download it
