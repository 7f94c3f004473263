"""PnP-Flow: Martin et al., "PnP-Flow: Plug-and-Play Image Restoration with Flow Matching", ICLR 2025."""

from collections.abc import Iterator
from typing import cast

from acdc_exp.core.constraints import NonNegative, Positive, PositiveInt
from acdc_exp.core.random import BatchGenerator
from acdc_exp.operators import LinearOperator
from acdc_exp.priors.base import Denoise
from acdc_exp.solvers.base import Problem, State, assume_white_noise, is_quadratic
from acdc_exp.solvers.ddpm import SIGMAS


@assume_white_noise
def pnp_flow(
    problem: Problem,
    prior: Denoise,
    noise: BatchGenerator,
    *,
    steps: PositiveInt,
    rate: Positive,
    alpha: NonNegative,
    noise_samples: PositiveInt,
) -> Iterator[State]:
    """A gradient step of `rate`·(1 − t)^`alpha`/‖A‖², then the flow's denoiser, averaged over `noise_samples` of ε.

    That denoiser at t·z + (1 − t)·ε is D(z + σε, σ) with σ = (1 − t)/t, so any prior applies.
    """
    x, compute_squared_norm = problem.first_guess(), problem.y.new_tensor(problem.operator.curvature)
    if is_quadratic(problem):  # with reflection padding, ‖A‖ of a blur is above 1 and depends on the kernel
        compute_squared_norm = cast(LinearOperator, problem.operator).compute_squared_norm(
            problem.zeros()
        ) + x.new_zeros(())
    for k in range(steps):
        t = k / steps
        sigma = min((1 - t) / t, SIGMAS[-1]) if k else SIGMAS[-1]
        z = x.addcdiv(problem.gradient(x), compute_squared_norm, value=-rate * (1 - t) ** alpha)
        samples = (prior(z.add(noise.like(z), alpha=sigma), sigma) for _ in range(noise_samples))
        x = sum(samples, problem.zeros()) / noise_samples
        yield State(x, (k + 1) / steps, {"sigma": sigma})
