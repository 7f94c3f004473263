"""DCDP: Li et al., "Decoupled Data Consistency with Diffusion Purification for Image Restoration", 2024."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from acdc_exp.core.constraints import Positive, PositiveInt
from acdc_exp.core.random import BatchGenerator
from acdc_exp.denoisers.ode import integrate_euler
from acdc_exp.priors.base import Denoise
from acdc_exp.solvers.base import Problem, State, assume_white_noise, clip
from acdc_exp.solvers.ddpm import SIGMAS, STEPS, get_spaced_sigmas

Timestep = Annotated[int, Field(ge=0, le=STEPS)]


@assume_white_noise
def dcdp(
    problem: Problem,
    prior: Denoise,
    noise: BatchGenerator,
    *,
    steps: PositiveInt,
    data_steps: PositiveInt,
    rate: Positive,
    first_time: Timestep,
    last_time: Timestep,
    purify_steps: PositiveInt,
) -> Iterator[State]:
    """`rate` multiplies the gradient of the summed data fidelity, so it holds at any image and batch size."""
    x = problem.zeros()
    for k, exact_time in enumerate(np.linspace(first_time, last_time, steps).tolist(), 1):
        momentum = problem.zeros()
        for _ in range(data_steps):
            momentum = problem.gradient(x).add_(momentum, alpha=0.9)
            x = x.sub(momentum, alpha=rate)

        time = max(round(exact_time), 1)
        x = x + SIGMAS[time - 1] * noise.like(x)
        time_count = max(time, 2)
        sigmas = get_spaced_sigmas(time_count - 1, min(purify_steps, time_count))
        x = integrate_euler(lambda x, sigma: clip(prior(x, sigma)), x, sigmas)
        yield State(x, k / steps, {"sigma": SIGMAS[time - 1]})
