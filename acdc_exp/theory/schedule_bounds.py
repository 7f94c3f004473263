"""The theorems' bounds along a schedule, beside what the denoiser does there."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import get_args

import numpy as np
from torch import Tensor

from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import dot
from acdc_exp.denoisers.acdc import compute_anchor_weight
from acdc_exp.theory.bounds import Form, compute_bounds

MAX_SIGMA_COUNT = 12


def evaluate_bounds(
    denoise: Callable[[Tensor, float], Tensor],
    get_smoothness: Callable[[float], float],
    sigmas: Sequence[float],
    images: Tensor,
    noise: BatchGenerator,
) -> Iterator[dict[str, float]]:
    """At a few iterations, on two noisy copies of each image. What is measured is the worst of the images."""
    size = images[0].numel()
    for index in np.unique(np.linspace(0, len(sigmas) - 1, MAX_SIGMA_COUNT).round().astype(int)).tolist():
        sigma, smoothness = sigmas[index], get_smoothness(sigmas[index])
        a, b = (images + sigma * noise.like(images) for _ in range(2))
        first, second = (denoise(point, sigma) - point for point in (a, b))
        gaps = dot(first - second, first - second).flatten()
        distance = float(dot(a - b, a - b).flatten()[gaps.argmax()])
        row = {"iteration": index + 1, "sigma": sigma, "smoothness": smoothness}
        row |= {"gap": math.sqrt(gaps.max()), "residual": math.sqrt(dot(first, first).max() / size)}
        for form in get_args(Form):
            epsilon, delta, c = compute_bounds(
                index + 1, sigma, 1 / float(compute_anchor_weight(sigma)), smoothness, size, form
            )
            bounds = {
                "epsilon": epsilon,
                "delta": delta,
                "gap_bound": math.sqrt(epsilon**2 * distance + delta**2),
                "c": c,
            }
            row |= {f"{name}_{form}": value for name, value in bounds.items()}
        yield row
