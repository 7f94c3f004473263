"""SNORE: Renaud et al., "Plug-and-Play Image Restoration with Stochastic deNOising REgularization", ICML 2024."""

import math
from collections.abc import Iterator
from typing import Literal

from acdc_exp.core.constraints import Fraction, NonNegative, Positive, PositiveInt
from acdc_exp.core.errors import UserError
from acdc_exp.core.random import BatchGenerator
from acdc_exp.priors.base import Denoise
from acdc_exp.solvers.base import Problem, State, assume_white_noise, is_quadratic

STAGE_COUNT = 16


@assume_white_noise
def snore(
    problem: Problem,
    prior: Denoise,
    noise: BatchGenerator,
    *,
    steps: PositiveInt,
    hold: Fraction,
    form: Literal["gradient", "prox"],
    step: Positive,
    sigma_start: Positive,
    sigma_end: Positive,
    relative_sigma: bool,
    weight_start: NonNegative,
    weight_end: NonNegative,
) -> Iterator[State]:
    """`hold` is the fraction of the steps spent at the end values. With `relative_sigma`, σ is in units of σ_n."""
    annealing_steps = round(steps * (1 - hold))
    stage_length = annealing_steps // STAGE_COUNT
    if stage_length < 1:
        raise UserError(f"snore needs {STAGE_COUNT} annealing steps, not {annealing_steps}; raise baseline.steps")
    sigma_unit = math.sqrt(problem.noise_variance) if relative_sigma else 1
    x = problem.prox(problem.first_guess(), 1 / step) if is_quadratic(problem) else problem.first_guess()
    for k in range(steps):
        progress = stage_length * (k // stage_length) / annealing_steps if k < annealing_steps else 1
        sigma = sigma_unit * (sigma_start + progress * (sigma_end - sigma_start))
        weight = weight_start + progress * (weight_end - weight_start)
        w = x + sigma * noise.like(x)
        z = x - step * weight * (w - prior(w, sigma))
        x = problem.prox(z, 1 / step) if form == "prox" else z - step * problem.gradient(x)
        yield State(x, (k + 1) / steps, {"sigma": sigma})
