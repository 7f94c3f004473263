name: hqs
_target_: acdc_exp.solvers.hqs.hqs
