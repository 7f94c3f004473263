"""DiffPIR: Zhu et al., "Denoising Diffusion Models for Plug-and-Play Image Restoration", CVPR workshops 2023."""

import math
from collections.abc import Iterator
from itertools import pairwise

from acdc_exp.core.constraints import DdpmSteps, Fraction, Positive
from acdc_exp.core.random import BatchGenerator
from acdc_exp.priors.base import Denoise
from acdc_exp.solvers.base import Problem, State, is_quadratic, require
from acdc_exp.solvers.ddpm import SIGMAS, STEPS


@require("a linear operator", is_quadratic)
def diffpir(
    problem: Problem, prior: Denoise, noise: BatchGenerator, *, steps: DdpmSteps, weight: Positive, zeta: Fraction
) -> Iterator[State]:
    """`weight` is the paper's λ. It is defined against the noise level on [0, 1], which is half of ours."""
    sigmas = [SIGMAS[max(0, STEPS - 1 - int(STEPS * math.sqrt(j / (steps - 1))))] for j in range(steps)]
    x = problem.get_filled_initial_estimate() + sigmas[0] * noise.like(problem.zeros())
    for k, (sigma, next_sigma) in enumerate(pairwise(sigmas), 1):
        x0 = prior(x, sigma).clamp(-1, 1)
        z = problem.prox(x0, weight * problem.noise_variance / 4 / sigma**2)
        x = z + next_sigma * (math.sqrt(1 - zeta) * (x - z) / sigma + math.sqrt(zeta) * noise.like(x))
        yield State(x0 if k < steps - 1 else x / math.hypot(1, next_sigma), k / (steps - 1), {"sigma": sigma})
