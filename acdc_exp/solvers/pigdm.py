"""ΠGDM: Song et al., "Pseudoinverse-Guided Diffusion Models for Inverse Problems", ICLR 2023."""

import math
from collections.abc import Iterator
from itertools import pairwise

import torch

from acdc_exp.core.constraints import DdpmSteps, Fraction, NonNegative
from acdc_exp.core.random import BatchGenerator
from acdc_exp.priors.base import Denoise
from acdc_exp.solvers.base import Problem, State, is_quadratic, require
from acdc_exp.solvers.ddpm import get_strided_sigmas


@require("a linear operator", is_quadratic)
def pigdm(
    problem: Problem, prior: Denoise, noise: BatchGenerator, *, steps: DdpmSteps, eta: Fraction, weight: NonNegative
) -> Iterator[State]:
    """DDIM with stochasticity `eta`, plus `weight` times the guidance Jᵀ·Aᵀ(AAᵀ + σ_n²/r²)⁻¹(y − A·x0).

    J is the Jacobian of the denoiser, and r² = σ²/(1 + σ²) is the assumed variance of x0 given x.
    """
    sigmas = get_strided_sigmas(steps)
    x = problem.get_filled_initial_estimate() + sigmas[0] * noise.like(problem.zeros())
    for k, (sigma, next_sigma) in enumerate(pairwise([*sigmas, 0.0]), 1):
        with torch.enable_grad():
            denoised = prior(x.requires_grad_(), sigma)
        x0 = denoised.detach()
        correction = problem.prox(x0, problem.noise_variance * (1 + sigma**-2)) - x0
        (guidance,) = torch.autograd.grad(denoised, x, correction)

        noise_std = eta * next_sigma * math.sqrt(1 - (next_sigma / sigma) ** 2)
        x = x0.lerp(x.detach(), math.sqrt(next_sigma**2 - noise_std**2) / sigma)
        x = x.add_(guidance, alpha=weight).add_(noise.like(x), alpha=noise_std)
        yield State(x0 if k < steps else x, k / steps, {"sigma": sigma})
