name: compact
_target_: acdc_exp.priors.checkpoint.load_trained
path: null  # a run directory of mode=train; null: the weights in the package
