name: acdc_tweedie
_target_: acdc_exp.denoisers.AcDc
final: tweedie
dc_steps: 10  # J
dc_rate: 5e-4  # the step is this times sigma
