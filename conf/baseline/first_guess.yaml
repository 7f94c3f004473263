name: first_guess
_target_: acdc_exp.solvers.direct.first_guess
