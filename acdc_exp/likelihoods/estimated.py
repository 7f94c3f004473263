"""Noise as it is estimated from an image: by band of frequencies, by brightness and by place."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from acdc_exp.core.spectra import BANDS
from acdc_exp.core.tensors import apply_gaussian_filter, get_linear_basis, interpolate_linearly
from acdc_exp.likelihoods.structured import MIN_GAIN, PILOT_BLUR, WHITE_FLOOR, StructuredGaussian

INTENSITY_KNOT_COUNT = 7  # knots of the growth with brightness
SPATIAL_KNOT_COUNT = 4  # knots along each side
EDGE_GAIN, EDGE_FLOOR = 1.3, 0.7


def compress_intensity(x: Tensor) -> Tensor:
    """From 0 to 1. The knots are closer in the dark, where noise changes fastest."""
    return ((x + 1) / 2).clamp(0, 1).sqrt()


@dataclass(frozen=True, eq=False)
class EstimatedNoise(StructuredGaussian):
    spectrum: Tensor  # (2, bands), relative to `std`
    log_gain_by_intensity: Tensor  # (TONES)
    log_gain_by_position: Tensor  # (PLACES, PLACES)
    processing: float = 0.0  # from 0 to 1: how far a camera has denoised and compressed it
    rows: tuple[float, float] = (0, 1)
    columns: tuple[float, float] = (0, 1)

    def crop(self, rows: tuple[float, float], columns: tuple[float, float]) -> Self:
        return replace(self, rows=rows, columns=columns)

    def get_amplitudes(self, frequencies: Tensor) -> Tensor:
        curves = self.spectrum.clamp(min=WHITE_FLOOR).log()
        return torch.stack([interpolate_linearly(frequencies, torch.tensor(BANDS), curve) for curve in curves]).exp()

    def get_band_stds(self) -> Tensor:
        """Near edges a camera leaves the grain that it takes out of plain areas, so no band is taken to be quiet."""
        at_edges = EDGE_GAIN * self.spectrum.clamp(min=EDGE_FLOOR * float(self.spectrum[0, :3].square().mean().sqrt()))
        return self.std * self.spectrum ** (1 - self.processing) * at_edges**self.processing

    def gain(self, y: Tensor) -> Tensor:
        down, across = (
            get_linear_basis(torch.linspace(*ends, side), SPATIAL_KNOT_COUNT)
            for ends, side in zip((self.rows, self.columns), y.shape[2:], strict=True)
        )
        by_tone = interpolate_linearly(
            compress_intensity(apply_gaussian_filter(y, PILOT_BLUR)),
            torch.linspace(0, 1, INTENSITY_KNOT_COUNT),
            self.log_gain_by_intensity,
        )
        return (by_tone + (down @ self.log_gain_by_position @ across.T).to(y.device)).exp().clamp(min=MIN_GAIN)
