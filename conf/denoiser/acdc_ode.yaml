name: acdc_ode
_target_: acdc_exp.denoisers.AcDc
final: ode
dc_steps: 10  # J
dc_rate: 5e-4  # the step is this times sigma
