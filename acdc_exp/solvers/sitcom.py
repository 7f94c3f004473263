"""SITCOM: Alkhouri et al., "Step-wise Triple-Consistent Diffusion Sampling for Inverse Problems", ICML 2025."""

import math
from collections.abc import Iterator

import torch

from acdc_exp.core.constraints import DdpmSteps, Positive, PositiveInt
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import sum_per_image
from acdc_exp.priors.base import Denoise
from acdc_exp.solvers.base import Problem, State, assume_white_noise, clip
from acdc_exp.solvers.ddpm import get_strided_sigmas

RESIDUAL_MARGIN = 0.001


@assume_white_noise
def sitcom(
    problem: Problem,
    prior: Denoise,
    noise: BatchGenerator,
    *,
    steps: DdpmSteps,
    adam_steps: PositiveInt,
    rate: Positive,
    early_stopping: bool,
) -> Iterator[State]:
    """At each σ, Adam fits D(v) to y over the denoiser's input v, in at most `adam_steps` calls.

    `rate` is the learning rate for v/√(1 + σ²). `early_stopping` ends an image's fit once its RMS residual is below
    noise_std + RESIDUAL_MARGIN.
    """
    tolerances = torch.full_like(problem.y, problem.noise_std + RESIDUAL_MARGIN)
    if problem.operator.known is not None:  # an unmeasured entry adds the constant y² to the loss
        tolerances = tolerances.where(problem.operator.known, problem.y)
    threshold = early_stopping * sum_per_image(tolerances.square())
    x0 = problem.zeros()
    for k, sigma in enumerate(get_strided_sigmas(steps), 1):
        scale = math.hypot(1, sigma)
        v = (noise.like(x0) if k == 1 else (x0 + sigma * noise.like(x0)) / scale).requires_grad_()
        optimizer = torch.optim.Adam([v], lr=rate)
        is_fitted = torch.zeros_like(threshold, dtype=torch.bool)
        for call in range(1, adam_steps + 1):
            with torch.set_grad_enabled(call < adam_steps):
                denoised = clip(prior(scale * v, sigma))
                loss = 2 * problem.misfit(denoised)
            x0 = torch.where(is_fitted, x0, denoised.detach())
            is_fitted |= (loss < threshold) & (loss > 0)  # a dry run's zero data must count every call
            if call == adam_steps or (early_stopping and is_fitted.all()):
                break
            (v.grad,) = torch.autograd.grad(loss, v, torch.ones_like(loss))
            optimizer.step()
        yield State(x0, k / steps, {"sigma": sigma})
