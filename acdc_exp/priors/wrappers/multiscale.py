"""Denoising at several scales, for noise that reaches into low frequencies (after Facciolo, Pierazzo and Morel 2017).

A network leaves low-frequency noise beyond its effective receptive field, but removes it from a downsampled copy.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from acdc_exp.core.spectra import BANDS
from acdc_exp.core.tensors import BatchScalar, interpolate_linearly
from acdc_exp.priors.condition import WHITE_NOISE, Condition
from acdc_exp.priors.wrappers.base import WrappedPrior

COARSE_LEVEL_COUNT, MIN_SIZE = 3, 24
COARSE_WEIGHT = 0.7  # at the frequencies that both levels hold
OCTAVE_GAIN = 1.12  # of the noise at each coarser level: its bands end above its lowest frequencies


def _resize_image(x: Tensor, size: Sequence[int]) -> Tensor:
    return F.interpolate(x, tuple(size), mode="bicubic", antialias=True)


def _downsample_spectrum(spectrum: Tensor) -> Tensor:
    """Each frequency doubles, and a pixel is the mean of four."""
    knots = torch.tensor(BANDS)
    weights = torch.stack([interpolate_linearly(knots / 2, knots, basis) for basis in torch.eye(len(BANDS))])
    return spectrum @ weights.to(spectrum) / 2


class MultiscalePrior(WrappedPrior):
    """Only calls with a noise spectrum are affected."""

    def __call__(self, x: Tensor, sigma: BatchScalar, condition: Condition = WHITE_NOISE) -> Tensor:
        return self._denoise_pyramid(x, sigma, condition, COARSE_LEVEL_COUNT)

    def _denoise_pyramid(self, x: Tensor, sigma: BatchScalar, condition: Condition, level_count: int) -> Tensor:
        fine, size = self.inner(x, sigma, condition), [length // 2 for length in x.shape[2:]]
        if condition.noise_spectrum is None or condition.noise_gain is None or not level_count or min(size) < MIN_SIZE:
            return fine
        # Flipped, so that the network's errors differ from those at the finer level.
        small, gain = (_resize_image(image, size).flip(2) for image in (x, condition.noise_gain))
        spectrum = OCTAVE_GAIN * _downsample_spectrum(condition.noise_spectrum)
        coarse_condition = replace(condition, noise_spectrum=spectrum, noise_gain=gain)
        coarse = self._denoise_pyramid(small, sigma, coarse_condition, level_count - 1).flip(2)
        return fine + COARSE_WEIGHT * _resize_image(coarse - _resize_image(fine, size), x.shape[2:])
