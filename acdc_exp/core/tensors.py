"""Per-image reductions and padding on (B, C, H, W) batches."""

import math
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from acdc_exp.core.errors import UserError

Shape = tuple[int, int, int, int]
BatchScalar = float | Tensor  # one value for the batch, or one per image as (B, 1, 1, 1)


def get_shape(x: Tensor) -> Shape:
    if x.ndim != 4:
        raise UserError(f"images must be (B, C, H, W), not {tuple(x.shape)}; reshape them, or give shape")
    batch, channels, height, width = x.shape
    return batch, channels, height, width


def sum_per_image(a: Tensor) -> Tensor:
    """The sum over each image, as (B, 1, 1, 1)."""
    return a.flatten(1).sum(1).view(-1, 1, 1, 1)


def dot(a: Tensor, b: Tensor) -> Tensor:
    return sum_per_image(a * b)


def rms(a: Tensor) -> Tensor:
    return (dot(a, a) / a[0].numel()).sqrt()


def divide_safely(a: Tensor, b: Tensor) -> Tensor:
    """a / b for b > 0, and 0 where there is nothing to divide by."""
    return torch.where(b > 0, a / b, 0)


def clamp_min(value: BatchScalar, minimum: float) -> BatchScalar:
    return value.clamp(min=minimum) if isinstance(value, Tensor) else max(value, minimum)


def clamp_max(value: BatchScalar, maximum: float) -> BatchScalar:
    return value.clamp(max=maximum) if isinstance(value, Tensor) else min(value, maximum)


def repeat_per_image(value: BatchScalar, count: int) -> BatchScalar:
    """For a batch in which each image has become `count` in a row."""
    return value.repeat_interleave(count, 0) if isinstance(value, Tensor) else value


def interpolate_linearly(x: Tensor, knots: Tensor, values: Tensor) -> Tensor:
    """Linearly between a few knots, and constant beyond them."""
    result = torch.full_like(x, float(values[0]))
    for (low, high), slope in zip(pairwise(knots.tolist()), (values.diff() / knots.diff()).tolist(), strict=True):
        result.add_(x.clamp(low, high).sub_(low), alpha=slope)
    return result


def get_linear_basis(position: Tensor, knots: int) -> Tensor:
    """The weights of linear interpolation between even knots from 0 to 1, along a new last axis."""
    return (1 - (position[..., None] * (knots - 1) - torch.arange(knots, device=position.device)).abs()).clamp(min=0)


def shift_image(x: Tensor, down: int, right: int) -> Tensor:
    """With the border pixels repeated."""
    for dim, shift in ((-2, down), (-1, right)):
        x = x.index_select(dim, (torch.arange(x.shape[dim], device=x.device) - shift).clamp(0, x.shape[dim] - 1))
    return x


def apply_box_filter(x: Tensor, radius: int) -> Tensor:
    """The mean over square windows, with the border pixels repeated. Slices are faster on a CPU than avg_pool2d."""
    height, width, size = *x.shape[2:], 2 * radius + 1
    sums = F.pad(x, 4 * [radius], mode="replicate")
    sums = sum((sums[:, :, i : i + height] for i in range(1, size)), sums[:, :, :height])
    return sum((sums[..., i : i + width] for i in range(1, size)), sums[..., :width]) / size**2


def apply_high_pass(x: Tensor) -> Tensor:
    """x less its mean over 5×5 windows."""
    return x - apply_box_filter(x, 2)


def apply_gaussian_filter(x: Tensor, std: float) -> Tensor:
    """By a Gaussian, with the border pixels repeated."""
    radius = math.ceil(3 * std)
    taps = [math.exp(-((offset / std) ** 2) / 2) for offset in range(-radius, radius + 1)]
    padded = F.pad(x, 4 * [radius], mode="replicate")
    for dim in (2, 3):
        sums = torch.zeros_like(padded.narrow(dim, 0, x.shape[dim]))
        for offset, tap in enumerate(taps):
            sums.add_(padded.narrow(dim, offset, x.shape[dim]), alpha=tap / sum(taps))
        padded = sums
    return padded


def get_reflection_indices(length: int, before: int, after: int, device: torch.device | None = None) -> Tensor:
    """Source positions of a reflection padding that skips the border pixel, however wide it is."""
    period = max(2 * length - 2, 1)
    position = torch.arange(-before, length + after, device=device) % period
    return torch.minimum(position, period - position)


def pad_with_zeros(x: Tensor, *size: int) -> Tensor:
    """With zeros at the ends of its last axes, up to this size."""
    return F.pad(x, [end for axis in range(-1, -len(size) - 1, -1) for end in (0, size[axis] - x.shape[axis])])


def pad_by_reflection(x: Tensor, height: int, width: int) -> Tensor:
    """Reflect x at its bottom and right until it has at least this size."""
    for dim, size in ((2, height), (3, width)):
        if size > x.shape[dim]:
            x = x.index_select(dim, get_reflection_indices(x.shape[dim], 0, size - x.shape[dim], x.device))
    return x


def psnr(image: Tensor, truth: Tensor) -> Tensor:
    """As piq.psnr, which takes seconds to import: at most 80 dB."""
    error = (image.clamp(-1, 1) - truth.clamp(-1, 1)) / 2
    return -10 * (error.square().flatten(1).mean(1) + 1e-8).log10()


def split_complex(z: Tensor) -> Tensor:
    """Complex (B, C, H, W) as real (B, 2C, H, W): each real part, then its imaginary part."""
    return torch.view_as_real(z.resolve_conj()).movedim(-1, 2).flatten(1, 2)


def join_complex(planes: Tensor) -> Tensor:
    return torch.complex(planes[:, 0::2], planes[:, 1::2])
