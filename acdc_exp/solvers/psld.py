"""PSLD: Rout et al., "Solving Linear Inverse Problems Provably via Posterior Sampling with Latent Diffusion Models",
NeurIPS 2023."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor

from acdc_exp.core.constraints import DdpmSteps, Fraction, NonNegative
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import dot
from acdc_exp.operators import LinearOperator
from acdc_exp.priors.spec import PriorSpec
from acdc_exp.priors.wrappers import WrappedPrior
from acdc_exp.solvers.base import Problem, State, assume_white_noise, is_quadratic, require
from acdc_exp.solvers.ddpm import SIGMAS

PUBLISHED_ENTRY_COUNT = 3 * 256 * 256


def _get_ddim_sigmas(spec: PriorSpec, steps: int) -> list[float]:
    """σ at `steps` evenly spaced timesteps of the prior's own schedule, from the highest down, and at timestep 0."""
    sigmas = spec.training_sigmas or [sigma for sigma in SIGMAS if sigma <= spec.max_sigma]
    offset = int(steps < len(sigmas))
    return [*(sigmas[index * len(sigmas) // steps + offset] for index in reversed(range(steps))), sigmas[0]]


def _compute_norms(x: Tensor) -> Tensor:
    return dot(x, x).clamp(min=1e-20).sqrt()


@assume_white_noise
@require("a linear operator and Gaussian noise", is_quadratic)
def psld(
    problem: Problem,
    prior: WrappedPrior,
    noise: BatchGenerator,
    *,
    steps: DdpmSteps,
    omega: NonNegative,
    gamma: NonNegative,
    eta: Fraction,
) -> Iterator[State]:
    """DDIM on latents, with a gradient step on the measurement error and the gluing error after each step.

    `omega` and `gamma` weight those two errors at 256×256. The gradient of a norm has a fixed length, so the weights
    scale with the image. `eta` is DDIM's noise, from 0 to 1.
    """
    operator, scale = (
        cast(LinearOperator, problem.operator),
        math.sqrt(math.prod(problem.shape[1:]) / PUBLISHED_ENTRY_COUNT),
    )
    z = noise.like(prior.encode(problem.zeros()))  # variance-preserving: (z₀ + σ·n)/√(1 + σ²)
    compute_squared_norm = operator.compute_squared_norm(problem.zeros())
    for k, (sigma, lower) in enumerate(pairwise(_get_ddim_sigmas(prior.spec, steps))):
        with torch.enable_grad():
            noisy = math.hypot(1, sigma) * z.requires_grad_()
            z0 = prior.denoise_latent(noisy, sigma)
            x0 = prior.decode(z0, problem.shape)
            residual = problem.y - operator(x0)
            glued = x0 + operator.adjoint(residual) / compute_squared_norm  # y where it was measured, x0 elsewhere
            error = omega * _compute_norms(residual) + gamma * _compute_norms(prior.encode(glued) - z0)
            (gradient,) = torch.autograd.grad(scale * error.sum(), z)

        noise_std = eta * lower * math.sqrt(1 - (lower / sigma) ** 2)
        noisy = z0.detach().lerp(noisy.detach(), math.sqrt(lower**2 - noise_std**2) / sigma)
        z = (noisy + noise_std * noise.like(z) if eta else noisy) / math.hypot(1, lower) - gradient
        yield State(x0.detach() if k + 1 < steps else prior.decode(z, problem.shape), (k + 1) / steps, {"sigma": sigma})
