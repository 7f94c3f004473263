name: fbp
_target_: acdc_exp.solvers.direct.fbp
cutoff: null  # where a Hann window ends, in units of the Nyquist frequency; null: the plain ramp
search: {cutoff: [0.2, 10.0]}
