"""The 1000 noise levels of a DDPM with linear β, on which several methods are defined."""

import numpy as np

STEPS = 1000
SIGMAS: list[float] = np.sqrt(1 / np.cumprod(1 - np.linspace(1e-4, 0.02, STEPS)) - 1).tolist()


def get_strided_sigmas(count: int) -> list[float]:
    """The levels at times i·⌊1000/count⌋, from the highest down."""
    return [SIGMAS[index * (STEPS // count)] for index in reversed(range(count))]


def get_spaced_sigmas(last_time: int, count: int) -> list[float]:
    """The levels at `count` times spread evenly from `last_time` down to 0."""
    return [SIGMAS[round(time)] for time in np.linspace(last_time, 0, count).tolist()]
