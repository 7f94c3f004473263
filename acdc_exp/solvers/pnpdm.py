"""PnP-DM: Wu et al., "Principled Probabilistic Imaging using Diffusion Models as Plug-and-Play Priors", NeurIPS 2024.

A split Gibbs sampler of p(x, z) ∝ p(y | z)·p(x)·exp(−‖x − z‖²/2ρ²). The marginal of x tends to the posterior as ρ → 0.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

from torch import Tensor

from acdc_exp.core.constraints import Fraction, Positive, PositiveInt
from acdc_exp.core.random import BatchGenerator
from acdc_exp.denoisers.ode import get_karras_sigmas
from acdc_exp.priors.base import Denoise
from acdc_exp.solvers.base import Problem, State, assume_white_noise, is_quadratic

MAX_SIGMA = 80  # of EDM's grid


def _sample_likelihood_step(
    problem: Problem, x: Tensor, rho: float, noise: BatchGenerator, langevin_steps: int, rate: float
) -> Tensor:
    """z ~ p(y | z)·N(z; x, ρ²). For a linear operator, the prox of perturbed x and y is an exact sample."""
    variance = problem.noise_variance
    if is_quadratic(problem):
        v, y = x + rho * noise.like(x), problem.y + math.sqrt(variance) * noise.like(problem.y)
        return problem.operator.prox(v, y, variance / rho**2)
    z, rate = x, min(rate, 1 / (problem.operator.curvature / variance + rho**-2))  # a longer step oscillates
    for _ in range(langevin_steps):
        drift = z.lerp(x, rate / rho**2).sub_(problem.gradient(z), alpha=rate / variance)
        z = drift.add_(noise.like(z), alpha=math.sqrt(2 * rate))
    return z


def _sample_prior_step(prior: Denoise, x: Tensor, sigmas: list[float], noise: BatchGenerator) -> Tensor:
    """A sample of the clean image given x at noise level sigmas[0], by Euler–Maruyama on EDM's reverse SDE."""
    for sigma, next_sigma in pairwise(sigmas):
        step = sigma - next_sigma
        x = x.lerp(prior(x, sigma), 2 * step / sigma).add_(noise.like(x), alpha=math.sqrt(2 * sigma * step))
    return prior(x, sigmas[-1])


@assume_white_noise
def pnpdm(
    problem: Problem,
    prior: Denoise,
    noise: BatchGenerator,
    *,
    steps: PositiveInt,
    hold: Fraction,
    rho_start: Positive,
    rho_end: Positive,
    sde_steps: PositiveInt,
    sigma_end: Positive,
    langevin_steps: PositiveInt,
    rate: Positive,
) -> Iterator[State]:
    """ρ falls geometrically, and stays at `rho_end` for the last fraction `hold` of the steps.

    A prior step takes as many calls as there are levels below ρ, of `sde_steps` from MAX_SIGMA to `sigma_end`.
    `langevin_steps` and `rate` apply to a nonlinear operator only.
    """
    grid = get_karras_sigmas(MAX_SIGMA, sigma_end, sde_steps)
    x = problem.get_filled_initial_estimate()
    for k in range(steps):
        rho = rho_start * (rho_end / rho_start) ** min(k / max((1 - hold) * (steps - 1), 1), 1)
        z = _sample_likelihood_step(problem, x, rho, noise, langevin_steps, rate)
        call_count = max(sum(sigma < rho for sigma in grid), 1)
        x = _sample_prior_step(prior, z, get_karras_sigmas(rho, sigma_end, call_count), noise)
        yield State(x, (k + 1) / steps, {"sigma": rho})
