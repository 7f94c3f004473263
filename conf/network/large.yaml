name: large
_target_: acdc_exp.priors.edm.CompactPrior
widths: [128, 192, 256, 256]
blocks: [2, 2, 3, 2]
