"""A map of the likely error, by an equivariant bootstrap (Tachella and Pereyra 2024).

The result stands in for the truth: it is moved, measured and restored again, and the errors are those of that.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import apply_gaussian_filter, shift_image
from acdc_exp.solvers.base import Problem

SHIFTS = ((1, 2), (-2, 1), (3, -1), (-1, -3))
# A result lacks the truth's finest texture, so it is easier to restore. These put that right on average.
SHARPENING, REACH, GAIN = 0.8, 3, 1.3
SAMPLED_SHARPENING = 0.3  # samples keep more of that texture than sums do
POOLING = 2.5  # in pixels, as so few draws cannot tell one pixel's error


def _make_surrogate_truth(problem: Problem, image: Tensor, draw: int) -> Tensor:
    """What was filled into a hole says little of what was there, so the hole gets some of another part."""
    known = problem.operator.known
    scene = image + (SHARPENING if known is None else SAMPLED_SHARPENING) * (
        image - apply_gaussian_filter(image, REACH)
    )
    if known is not None and problem.operator.measurement_is_image:
        hidden = (1 - 4 * apply_gaussian_filter(known.expand_as(image).float(), 2)).clamp(min=0)
        elsewhere = scene.roll(
            [side * (1 + draw // (2 - k) % 2) // 3 for k, side in enumerate(image.shape[2:])], (2, 3)
        )
        scene = scene + hidden * (elsewhere - apply_gaussian_filter(elsewhere, 12))
    return scene.clamp(-1, 1)


def estimate_bootstrap_error(
    problem: Problem, image: Tensor, restore: Callable[[Problem], Tensor], noise: BatchGenerator
) -> Tensor:
    """The standard deviation of each pixel's error, of the image that the operator shows."""
    operator, squares = problem.operator, []
    for draw, (down, right) in enumerate(SHIFTS):
        scene = shift_image(_make_surrogate_truth(problem, image, draw), down, right)
        restored = restore(replace(problem, y=problem.likelihood.sample(operator(scene), noise)))
        squares.append(
            shift_image(operator.to_display_image(restored) - operator.to_display_image(scene), -down, -right).square()
        )
    return GAIN * apply_gaussian_filter(torch.stack(squares).mean(0), POOLING).sqrt()
