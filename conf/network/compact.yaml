name: compact
_target_: acdc_exp.priors.edm.CompactPrior
widths: [48, 64, 96, 128]
blocks: [2, 3, 3, 3]
