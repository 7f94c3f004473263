"""Noise that is coloured, or uneven across the image: noise = level · gain · (filter ∗ white)."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.spectra import BANDS, apply_fft_filter, convert_opponent, get_radial_frequencies
from acdc_exp.core.tensors import apply_gaussian_filter, dot
from acdc_exp.likelihoods.base import Likelihood

PILOT_BLUR = 1.5  # of y before it stands for the brightness; unsmoothed, the noise would choose its own weight
WHITE_FLOOR = 0.05  # of correlated noise. Without it some frequencies would be known exactly
MIN_GAIN = 0.1  # a pixel's noise over the typical one


@dataclass(frozen=True)
class StructuredGaussian(Likelihood):
    def get_amplitudes(self, frequencies: Tensor) -> Tensor | None:
        """The filter, which wraps round, for brightness and colour: (2, *frequencies.shape). None: white."""
        return None

    def gain(self, y: Tensor) -> Tensor | None:
        """None: even."""
        return None

    def filter(self, like: Tensor, power: float) -> Callable[[Tensor], Tensor]:
        amplitudes = self.get_amplitudes(get_radial_frequencies(like.shape[2], like.shape[3], like.device))
        if amplitudes is None:
            return lambda values: values
        response = amplitudes[[0, 1, 1] if like.shape[1] == 3 else [0]] ** power
        return lambda values: convert_opponent(apply_fft_filter(convert_opponent(values), response), inverse=True)

    def sample(self, clean: Tensor, noise: BatchGenerator) -> Tensor:
        gain, even = self.gain(clean), self.level * self.filter(clean, 1)(noise.like(clean))
        return clean + (even if gain is None else gain * even)

    def precision(self, y: Tensor) -> Callable[[Tensor], Tensor]:
        """The inverse of the noise's covariance, in units of `variance`."""
        gain, whiten_twice = self.gain(y), self.filter(y, -2)
        return whiten_twice if gain is None else lambda residual: whiten_twice(residual / gain) / gain

    def misfit(self, predicted: Tensor, y: Tensor) -> Tensor:
        return dot(predicted - y, self.precision(y)(predicted - y)) / 2

    def get_band_stds(self) -> Tensor:
        """The level in each band, as (2, bands)."""
        amplitudes = self.get_amplitudes(torch.tensor(BANDS))
        return self.level * (torch.ones(2, len(BANDS)) if amplitudes is None else amplitudes)


@dataclass(frozen=True)
class ColouredGaussian(StructuredGaussian):
    """White noise blurred by a Gaussian of `correlation` pixels, and scaled back to `std`."""

    correlation: float = 0.0

    def get_amplitudes(self, frequencies: Tensor) -> Tensor | None:
        if not self.correlation:
            return None
        width = 2 * math.pi * self.correlation
        mean = (math.sqrt(math.pi) * math.erf(width / 2) / width) ** 2  # of the power, over all frequencies
        power = (1 - WHITE_FLOOR**2) * (-((width * frequencies) ** 2)).exp() / mean + WHITE_FLOOR**2
        return power.sqrt().expand(2, *frequencies.shape)


@dataclass(frozen=True)
class PoissonGaussian(ColouredGaussian):
    """Shot noise of so many `photons` at white, and read noise of `std`.

    Solvers take it as Gaussian, with the variance that the smoothed y implies.
    """

    photons: float = field(kw_only=True)
    black: float = field(default=-1.0, kw_only=True)  # the value at no light; `photons` are counted 2 above it

    @property
    def level(self) -> float:
        return math.sqrt(self.std**2 + 2 / self.photons)  # at middle grey

    def gain(self, y: Tensor) -> Tensor:
        light = (apply_gaussian_filter(y, PILOT_BLUR) - self.black).clamp(min=0) / 2
        variances = self.std**2 + 4 * (light + 0.1 / self.photons) / self.photons  # no count is ever surely zero
        return (variances / self.variance).sqrt().clamp(min=MIN_GAIN)

    def sample(self, clean: Tensor, noise: BatchGenerator) -> Tensor:
        expected = (clean - self.black).clamp(min=0).double().cpu() * self.photons / 2
        counts = torch.stack([torch.poisson(*pair) for pair in zip(expected, noise.generators, strict=True)])
        shots = (2 * (counts - expected) / self.photons).to(clean)
        return clean + self.filter(clean, 1)(shots + self.std * noise.like(clean))
