"""A kernel and its image can be moved opposite ways without changing y, so blind results are scored where they fit."""

from collections.abc import Callable
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fft import irfft2, rfft2

from acdc_exp.core.tensors import shift_image

QUARTERS = [step / 4 for step in range(-3, 4)]


def translate_image(image: Tensor, down: float, right: float) -> Tensor:
    """Bilinearly, with the border pixels repeated."""
    image = shift_image(image, int(down // 1), 0).lerp(shift_image(image, int(down // 1) + 1, 0), down % 1)
    return shift_image(image, 0, int(right // 1)).lerp(shift_image(image, 0, int(right // 1) + 1), right % 1)


def align_image(
    image: Tensor, truth: Tensor, border: int, move: Callable[[Tensor, float, float], Tensor] = translate_image
) -> Tensor:
    """The image (C, H, W) at the shift, in quarter pixels, at which it best fits the truth inside this border."""
    size, border = truth.shape[1:], min(border, min(truth.shape[1:]) // 4)
    inside = (..., slice(border, size[0] - border), slice(border, size[1] - border))
    mask, (ours, true) = F.pad(torch.ones_like(truth[0][inside]), 4 * [border]), (x.mean(0) for x in (image, truth))
    errors = irfft2(rfft2(mask) * rfft2(ours.square()).conj() - 2 * rfft2(mask * true) * rfft2(ours).conj(), s=size)
    near = errors.roll((border, border), (0, 1))[: 2 * border + 1, : 2 * border + 1]
    down, right = (place - border for place in divmod(int(near.argmin()), near.shape[1]))
    shifts = [(down + a, right + b) for a, b in product(QUARTERS, QUARTERS)]
    return move(image, *min(shifts, key=lambda shift: float((move(ours, *shift) - true)[inside].square().sum())))
