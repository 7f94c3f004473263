name: ac_only
_target_: acdc_exp.denoisers.AcDc
final: tweedie
dc_steps: 0
