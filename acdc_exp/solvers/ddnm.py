"""DDNM and DDNM+: Wang et al., "Zero-Shot Image Restoration Using Denoising Diffusion Null-Space Model", ICLR 2023."""

import math
from collections.abc import Iterator

import torch

from acdc_exp.core.constraints import DdpmSteps, Fraction, NonNegative, PositiveInt
from acdc_exp.core.random import BatchGenerator
from acdc_exp.operators import SpectralOperator
from acdc_exp.priors.base import Denoise
from acdc_exp.solvers.base import Problem, State, assume_white_noise, require
from acdc_exp.solvers.ddpm import get_strided_sigmas


def _get_step_indices(steps: int, travel_length: int, travel_repeats: int) -> list[int]:
    """Time travel repeats each whole block of `travel_length` steps, counted back from the last step but one."""
    indices = [steps - 1]
    for end in range(steps - 1, 0, -travel_length):
        start = end - travel_length
        indices[:0] = list(range(max(start, 0), end)) * (travel_repeats if start >= 0 else 1)
    return indices


@require("a linear operator with a cheap SVD", lambda problem: isinstance(problem.operator, SpectralOperator))
@assume_white_noise
def ddnm(
    problem: Problem,
    prior: Denoise,
    noise: BatchGenerator,
    *,
    steps: DdpmSteps,
    eta: Fraction,
    cutoff: NonNegative,
    travel_length: PositiveInt,
    travel_repeats: PositiveInt,
) -> Iterator[State]:
    """DDNM if noise_std is 0, otherwise DDNM+. Singular values below `cutoff` belong to the null space."""
    operator = problem.operator
    assert isinstance(operator, SpectralOperator)
    s = operator.truncate_singular_values(cutoff)
    in_range = s > 1e-6  # smaller ones are rounding errors of the SVD
    s = torch.where(in_range, s, 1)
    y_bar, r = operator.data_spectrum(problem.y) / s, problem.noise_std / s  # A†y in the SVD basis, and its noise std

    sigmas, indices = [*get_strided_sigmas(steps), 0.0], _get_step_indices(steps, travel_length, travel_repeats)
    x = math.hypot(1, sigmas[0]) * noise.like(problem.zeros())
    for k, (index, next_index) in enumerate(zip(indices, [*indices[1:], steps], strict=True), 1):
        sigma, next_sigma = sigmas[index], sigmas[next_index]
        x0, n = prior(x, sigma), noise.like(x)
        if next_index <= index:  # time travel
            x = x0 + next_sigma * n
        else:
            epsilon_scale = math.sqrt(1 - eta**2) * next_sigma
            ddim_noise = (x - x0).mul_(epsilon_scale / sigma).add_(n, alpha=eta * next_sigma)
            correction = y_bar - operator.to_spectrum(x0)
            if problem.noise_std > 0:  # scale the correction by λ, and add only the noise that it does not bring
                is_noisier = r > next_sigma
                noise_std = torch.where(is_noisier, eta * next_sigma, (next_sigma**2 - r**2).sqrt())
                correction *= torch.where(is_noisier, epsilon_scale / r, 1)
                correction += noise_std * operator.to_spectrum(n) - operator.to_spectrum(ddim_noise)
            x = x0 + ddim_noise + operator.from_spectrum(in_range * correction)
        yield State(x0 if next_sigma > 0 else x, k / len(indices), {"sigma": sigma})
