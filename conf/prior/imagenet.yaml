name: imagenet
_target_: acdc_exp.priors.adm.load_adm
variant: imagenet
path: null  # a local checkpoint; null: download it
