"""Gaussian noise, and then a coarse quantiser."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.special import log_ndtr

from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import BatchScalar, sum_per_image
from acdc_exp.likelihoods.base import Likelihood

BISECTIONS = 16


def _log_mass(distance: Tensor, half_width: Tensor) -> Tensor:
    """log P(|n − distance| < half_width) for a standard normal n, accurate far into the tails."""
    near, far = log_ndtr(half_width - distance.abs()), log_ndtr(-half_width - distance.abs())
    return near + torch.log(-torch.expm1(far - near))


def _ends(y: Tensor) -> tuple[Tensor, Tensor]:
    return y.amin((1, 2, 3), keepdim=True), y.amax((1, 2, 3), keepdim=True)


@dataclass(frozen=True)
class Quantised(Likelihood):
    """The bins share each measurement's range evenly, and y holds their centres."""

    bits: int

    def sample(self, clean: Tensor, noise: BatchGenerator) -> Tensor:
        noisy, bins = super().sample(clean, noise), 2**self.bits
        low, high = _ends(noisy)
        width = ((high - low) / bins).clamp(min=1e-6)
        return low + width * (((noisy - low) / width).floor().clamp(max=bins - 1) + 0.5)

    def _in_units_of_noise(self, predicted: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The offset from the bin's centre, and the bin's half width. The outermost bins are never empty."""
        (low, high), unit = _ends(y.double()), self.variance**0.5
        return (predicted - y).double() / unit, ((high - low) / (2 * (2**self.bits - 1) * unit)).clamp(min=1e-3)

    def misfit(self, predicted: Tensor, y: Tensor) -> Tensor:
        return (-self.variance * sum_per_image(_log_mass(*self._in_units_of_noise(predicted, y)))).to(y.dtype)

    def pull(self, predicted: Tensor, y: Tensor, weight: BatchScalar) -> Tensor:
        """argmin_d 2·misfit(predicted + d, y) + weight·‖d‖²: one convex scalar problem for each measurement."""
        offset, half_width = self._in_units_of_noise(predicted, y)
        target = offset.abs()
        distance, step = target / 2, target / 4  # from the bin's centre; the minimiser is between 0 and target
        for _ in range(BISECTIONS):
            near = (-(half_width - distance).square() / 2 - _log_mass(distance, half_width)).exp()
            pull = -near * torch.expm1(-2 * half_width * distance) / math.sqrt(2 * math.pi)
            slope = pull + weight * (distance - target)
            distance, step = distance - step * slope.sign(), step / 2
        return (self.variance**0.5 * (offset.sign() * distance - offset)).to(y.dtype)
