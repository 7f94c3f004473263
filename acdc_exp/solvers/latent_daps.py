"""LatentDAPS: Zhang et al., "Improving Diffusion Inverse Problem Solving with Decoupled Noise Annealing", CVPR 2025."""

import math
from collections.abc import Iterator
from itertools import pairwise

import torch

from acdc_exp.core.constraints import Fraction, Positive, PositiveInt
from acdc_exp.core.random import BatchGenerator
from acdc_exp.denoisers.ode import get_karras_sigmas, integrate_euler
from acdc_exp.priors.wrappers import WrappedPrior
from acdc_exp.solvers.base import Problem, State, assume_white_noise

ODE_SIGMA_END = 0.001


@assume_white_noise
def latent_daps(
    problem: Problem,
    prior: WrappedPrior,
    noise: BatchGenerator,
    *,
    steps: PositiveInt,
    ode_steps: PositiveInt,
    mcmc_steps: PositiveInt,
    rate: Positive,
    final_rate_ratio: Fraction,
    momentum: Fraction,
    tau: Positive,
    max_gradient: Positive | None,
    sigma_start: Positive,
    sigma_end: Positive,
) -> Iterator[State]:
    """At each σ: solve the ODE for ẑ₀, sample z₀ given ẑ₀ and y by damped Hamiltonian steps, and add noise again.

    The sampler's energy is ‖A(decode(z)) − y‖²/τ² + ‖z − ẑ₀‖²/(2σ²). Its squared step falls linearly from `rate`
    towards `final_rate_ratio`·`rate`, and `momentum`=0 gives Langevin steps. `max_gradient` clips each entry of the
    gradient of ‖A(decode(z)) − y‖².
    """
    sigmas = get_karras_sigmas(sigma_start, sigma_end, steps + 1)[:-1]
    z = sigma_start * noise.like(prior.encode(problem.zeros()))
    for k, (sigma, lower) in enumerate(pairwise([*sigmas, 0.0])):
        z = z0 = integrate_euler(prior.denoise_latent, z, get_karras_sigmas(sigma, ODE_SIGMA_END, ode_steps + 1)[:-1])
        step_size = math.sqrt(rate * (1 - (1 - final_rate_ratio) * k / (steps + 1)))
        velocity = noise.like(z) if momentum else torch.zeros_like(z)
        for _ in range(mcmc_steps):
            with torch.enable_grad():
                point = z.detach().requires_grad_()
                x = prior.decode(point, problem.shape)
                (gradient,) = torch.autograd.grad(2 * problem.misfit(x).sum(), point)
            gradient = gradient if max_gradient is None else gradient.clamp(-max_gradient, max_gradient)
            score = (z0 - z) / sigma**2 - gradient / tau**2
            velocity = momentum * velocity + step_size * score + math.sqrt(2 * (1 - momentum)) * noise.like(z)
            z = z + step_size * velocity
        # Intermediate states reuse the sampler's last decoded image, which saves a pass.
        yield State(x.detach() if lower else prior.decode(z, problem.shape), (k + 1) / steps, {"sigma": sigma})
        z = z + lower * noise.like(z)
