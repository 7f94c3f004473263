"""DPS: Chung et al., "Diffusion Posterior Sampling for General Noisy Inverse Problems", ICLR 2023."""

import math
from collections.abc import Iterator
from itertools import pairwise

import torch

from acdc_exp.core.constraints import DdpmSteps, NonNegative
from acdc_exp.core.random import BatchGenerator
from acdc_exp.priors.condition import Condition
from acdc_exp.priors.wrappers import WrappedPrior
from acdc_exp.solvers.base import Problem, State, assume_white_noise
from acdc_exp.solvers.ddpm import STEPS, get_spaced_sigmas

PUBLISHED_ELEMENT_COUNT = 3 * 256 * 256


@assume_white_noise
def dps(
    problem: Problem, prior: WrappedPrior, noise: BatchGenerator, *, steps: DdpmSteps, zeta: NonNegative
) -> Iterator[State]:
    """`zeta` is the step at 256×256. The gradient of a norm has a fixed length, so the step scales with the image."""
    zeta *= math.sqrt(math.prod(problem.shape[1:]) / PUBLISHED_ELEMENT_COUNT)
    sigmas = get_spaced_sigmas(STEPS - 1, steps)
    x = math.hypot(1, sigmas[0]) * noise.like(problem.zeros())
    for k, (sigma, next_sigma) in enumerate(pairwise([*sigmas, 0.0])):
        with torch.enable_grad():
            output = prior(x.requires_grad_(), sigma, Condition(with_variance=prior.spec.has_variance))
            denoised, variance_output = output.chunk(2, 1) if prior.spec.has_variance else (output, None)
            x0 = denoised.clamp(-1, 1)
            distance = (2 * problem.misfit(x0)).clamp(min=1e-20).sqrt()
            (gradient,) = torch.autograd.grad(distance.sum(), x)

        x0, variance_ratio = x0.detach(), (next_sigma / sigma) ** 2
        x = x0.lerp(x.detach(), variance_ratio) - zeta * math.hypot(1, sigma) * math.hypot(1, next_sigma) * gradient
        if next_sigma > 0:
            variance: float | torch.Tensor = next_sigma**2 * (1 - variance_ratio)
            if variance_output is not None:  # interpolates the logarithm
                max_variance = (sigma**2 - next_sigma**2) * (1 + next_sigma**2) / (1 + sigma**2)
                variance = variance * (max_variance / variance) ** ((variance_output.detach() + 1) / 2)
            x = x + variance**0.5 * noise.like(x)
        yield State(x0 if next_sigma > 0 else x, (k + 1) / steps, {"sigma": sigma})
