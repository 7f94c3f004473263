# @package _global_
# The stochastic solvers against exact posteriors. baseline=NAME runs that one alone, with its baseline.* values.
mode: posterior
study:
  samples: 64
  size: 4  # a mixture of two components gives a posterior of 2^(size*size)
  budgets: [0.1, 0.3, 1]
  methods: [acdc, daps, dcdp, ddnm, ddrm, diffpir, dps, pigdm, pmc, pnp_flow, pnpdm, reddiff, sitcom, snore]
  priors:  # as in prior=mixture
    gaussian: {weights: [1], means: [0], scale: 0.3}
    mixture: {weights: [0.5, 0.5], means: [-0.5, 0.5], scale: 0.25}
  tasks:
    inpaint_random: {missing: 0.5, noise_std: 0.05}
    gaussian_blur: {std: 1.0, kernel_size: 5, noise_std: 0.05}
