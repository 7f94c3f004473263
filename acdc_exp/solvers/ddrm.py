"""DDRM: Kawar et al., "Denoising Diffusion Restoration Models", NeurIPS 2022."""

import math
from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor

from acdc_exp.core.constraints import DdpmSteps, Fraction, NonNegative
from acdc_exp.core.random import BatchGenerator
from acdc_exp.operators import SpectralOperator
from acdc_exp.priors.base import Denoise
from acdc_exp.solvers.base import Problem, State, assume_white_noise, require
from acdc_exp.solvers.ddpm import get_strided_sigmas


@require("a linear operator with a cheap SVD", lambda problem: isinstance(problem.operator, SpectralOperator))
@assume_white_noise
def ddrm(
    problem: Problem,
    prior: Denoise,
    noise: BatchGenerator,
    *,
    steps: DdpmSteps,
    eta: Fraction,
    eta_b: Fraction,
    cutoff: NonNegative,
) -> Iterator[State]:
    """`eta` and `eta_b` are the paper's η and η_b. Singular values below `cutoff` count as 0."""
    operator = problem.operator
    assert isinstance(operator, SpectralOperator)
    s = operator.truncate_singular_values(cutoff)
    is_observed = s > 1e-6  # smaller ones are rounding errors of the SVD
    # The authors' code moves a truncated component along Uᵀy/σ_n, the limit of (ȳ − x̄0)/r as s → 0. That amplifies
    # the signal where the true s exceeds σ_n, so those components follow the predicted noise, as masked pixels do.
    uses_data = is_observed | ((operator.singular_values > 0) & (operator.singular_values < problem.noise_std))
    s = torch.where(is_observed, s, 1)
    y_bar, r = operator.data_spectrum(problem.y) / s, problem.noise_std / s  # y in x's basis, and its noise std

    def replace_components(image: Tensor, mask: Tensor, components: Tensor) -> Tensor:
        return image + operator.from_spectrum(mask * (components - operator.to_spectrum(image)))

    sigmas = get_strided_sigmas(steps)
    n = noise.like(problem.zeros())
    start = y_bar + (sigmas[0] ** 2 - r**2).clamp(min=0).sqrt() * operator.to_spectrum(n)
    x = replace_components(sigmas[0] * n, is_observed & (r < sigmas[0]), start)
    for k, (sigma, next_sigma) in enumerate(pairwise([*sigmas, 0.0])):
        x0, n = prior(x, sigma), noise.like(x)
        x0_bar, n_bar = operator.to_spectrum(x0), operator.to_spectrum(n)
        epsilon_scale = math.sqrt(1 - eta**2) * next_sigma
        unobserved = x0 + epsilon_scale * (x - x0) / sigma + eta * next_sigma * n
        noisier = (
            x0_bar + epsilon_scale * (y_bar - is_observed * x0_bar) / r.clamp(min=1e-12) + eta * next_sigma * n_bar
        )
        cleaner = x0_bar.lerp(y_bar, eta_b) + (next_sigma**2 - (eta_b * r) ** 2).clamp(min=0).sqrt() * n_bar
        x = replace_components(unobserved, uses_data, torch.where(is_observed & (next_sigma >= r), cleaner, noisier))
        yield State(x0 if next_sigma > 0 else x, (k + 1) / steps, {"sigma": sigma})
