name: pgd
_target_: acdc_exp.solvers.pgd.pgd
longest_step: 1.0  # in units of 1/|A|^2
