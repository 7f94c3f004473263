"""DAPS: Zhang et al., "Improving Diffusion Inverse Problem Solving with Decoupled Noise Annealing", 2024."""

from collections.abc import Iterator
from itertools import pairwise
from typing import cast

from acdc_exp.core.constraints import Positive, PositiveInt
from acdc_exp.core.random import BatchGenerator
from acdc_exp.denoisers.ode import get_karras_sigmas, solve_ode
from acdc_exp.operators import LinearOperator
from acdc_exp.priors.base import Denoise
from acdc_exp.solvers.base import Problem, State, assume_white_noise, is_quadratic


@assume_white_noise
def daps(
    problem: Problem,
    prior: Denoise,
    noise: BatchGenerator,
    *,
    steps: PositiveInt,
    ode_steps: PositiveInt,
    langevin_steps: PositiveInt,
    rate: Positive,
    tau: Positive,
    sigma_start: Positive,
    sigma_end: Positive,
) -> Iterator[State]:
    """At each σ, `ode_steps` calls estimate x0, and Langevin steps of size `rate` fit it to y at noise std `tau`."""
    # A longer step diverges. With reflection padding, ‖A‖ of a blur is above 1 and depends on the kernel.
    compute_squared_norm = (
        cast(LinearOperator, problem.operator).compute_squared_norm(problem.zeros()) if is_quadratic(problem) else 0
    )
    max_rate = 2 * tau**2 / (compute_squared_norm + problem.y.new_zeros(()))
    x = sigma_start * noise.like(problem.zeros())
    for k, (sigma, next_sigma) in enumerate(pairwise([*get_karras_sigmas(sigma_start, sigma_end, steps), 0.0])):
        z = x0 = solve_ode(prior, x, sigma, ode_steps)
        eta = max_rate.clamp(max=rate * (1 - 0.99 * k / steps))
        for _ in range(langevin_steps):
            drift = z.lerp(x0, eta / sigma**2).addcmul_(problem.gradient(z), eta, value=-1 / tau**2)
            z = drift.addcmul_(noise.like(z), (2 * eta).sqrt())
        x = z + next_sigma * noise.like(z)
        yield State(z, (k + 1) / steps, {"sigma": sigma})
