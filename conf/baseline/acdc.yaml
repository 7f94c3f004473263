name: acdc
_target_: acdc_exp.solvers.admm.admm
