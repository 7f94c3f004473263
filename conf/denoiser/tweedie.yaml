name: tweedie
_target_: acdc_exp.denoisers.tweedie
