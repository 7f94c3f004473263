"""Denoising along the probability-flow ODE."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np
from torch import Tensor

from acdc_exp.core.tensors import BatchScalar, clamp_max
from acdc_exp.priors.base import MIN_TRAINED_SIGMA, Denoise

Level = TypeVar("Level", float, BatchScalar)


def get_karras_sigmas(start: Level, end: Level, count: int) -> list[Level]:
    """`count` noise levels, evenly spaced in σ^(1/7) (Karras et al. 2022)."""
    first, last = start ** (1 / 7), end ** (1 / 7)
    return [(first + (last - first) * fraction) ** 7 for fraction in np.linspace(0, 1, count).tolist()]


def integrate_euler(prior: Denoise, x: Tensor, sigmas: Sequence[BatchScalar]) -> Tensor:
    """One Euler step from each level to the next, and from the last to 0."""
    for sigma, lower in pairwise([*sigmas, 0.0]):
        x = prior(x, sigma).lerp(x, lower / sigma)
    return x


def solve_ode(prior: Denoise, x: Tensor, sigma: BatchScalar, steps: int) -> Tensor:
    return integrate_euler(prior, x, get_karras_sigmas(sigma, clamp_max(sigma, MIN_TRAINED_SIGMA), steps))
