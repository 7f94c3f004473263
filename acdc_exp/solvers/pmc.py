"""PMC: Sun et al., "Provable Probabilistic Imaging using Score-Based Generative Priors", 2024."""

import math
from collections.abc import Iterator
from typing import Literal

import torch

from acdc_exp.core.constraints import Fraction, Positive, PositiveInt
from acdc_exp.core.errors import UserError
from acdc_exp.core.random import BatchGenerator
from acdc_exp.priors.base import Denoise
from acdc_exp.solvers.base import Problem, State, assume_white_noise, require

PUBLISHED_STEPS = 4000


@require("noise_std above 0, by whose square it divides", lambda problem: problem.noise_std > 0)
@assume_white_noise
def pmc(
    problem: Problem,
    prior: Denoise,
    noise: BatchGenerator,
    *,
    steps: PositiveInt,
    variant: Literal["red", "pnp"],
    gamma: Positive,
    alpha: Positive,
    sigma_start: Positive,
    sigma_end: Positive,
    decay: Fraction,
) -> Iterator[State]:
    """`decay` is the paper's ξ for 4000 steps; other budgets anneal over the same fraction of the run."""
    data_rate = gamma / problem.noise_std**2
    if data_rate * problem.operator.curvature >= 2:
        raise UserError(f"pmc is unstable with gamma={gamma:g} at this noise_std; lower baseline.gamma")
    x = torch.erf(noise.like(problem.zeros()) / math.sqrt(2))  # uniform on [-1, 1]
    for k in range(steps):
        sigma = max(sigma_start * decay ** (k * PUBLISHED_STEPS / steps), sigma_end)
        descended = x - data_rate * problem.gradient(x)
        u = x if variant == "red" else descended
        score = (prior(u, sigma) - u) / sigma**2
        x = descended + gamma * max(alpha * sigma**2, 1) * score + math.sqrt(2 * gamma) * noise.like(x)
        yield State(x, (k + 1) / steps, {"sigma": sigma})
