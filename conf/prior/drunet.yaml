name: drunet
_target_: acdc_exp.priors.drunet.load_drunet
path: null  # a local drunet_color.pth; null: download it
