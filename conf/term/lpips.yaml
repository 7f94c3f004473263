name: lpips
_target_: acdc_exp.metrics.LpipsToReference
reference: ???  # an image to resemble
weight: 10
