"""RED-diff: Mardani et al., "A Variational Perspective on Solving Inverse Problems with Diffusion Models", 2024."""

from collections.abc import Iterator

import torch

from acdc_exp.core.constraints import DdpmSteps, NonNegative, Positive
from acdc_exp.core.random import BatchGenerator
from acdc_exp.priors.base import Denoise
from acdc_exp.solvers.base import Problem, State, assume_white_noise
from acdc_exp.solvers.ddpm import get_strided_sigmas


@assume_white_noise
def reddiff(
    problem: Problem,
    prior: Denoise,
    noise: BatchGenerator,
    *,
    steps: DdpmSteps,
    weight: NonNegative,
    rate: Positive,
    pseudo_inverse: bool,
) -> Iterator[State]:
    """`weight` is the paper's λ. Both terms are means over one image, never over the batch."""
    mean = problem.prox(problem.zeros(), 1e-8) if pseudo_inverse else problem.first_guess().clone()
    optimizer = torch.optim.Adam([mean], lr=rate, betas=(0.9, 0.99))
    for k, sigma in enumerate(get_strided_sigmas(steps), 1):
        denoised = prior(mean + sigma * noise.like(mean), sigma)
        mean.grad = problem.gradient(mean) / problem.y[0].numel() + weight * (mean - denoised) / mean[0].numel()
        optimizer.step()
        yield State(mean.clone(), k / steps, {"sigma": sigma})
