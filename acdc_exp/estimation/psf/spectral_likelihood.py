"""Whittle's likelihood of a PSF given an image's power spectrum.

The scene's spectrum is modelled as an anisotropic power law, which the PSF attenuates before white noise is added.
The scene is marginalised, so there is no bias towards no blur.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.fft import fftfreq, irfft2, rfft2, rfftfreq

from acdc_exp.operators.circular import pad_psf_circularly

TILE_SIDE = 96
TYPICAL_SLOPE, INTRINSIC_BLUR_STD = -2.3, 0.3  # of a sharp photograph's spectrum; the second is in pixels
SHARP_STDS = (0.2, 0.4, 0.5, 0.6, 0.7)  # pixels; Gaussian PSFs that count as no blur
# Of the Gaussian priors on the log amplitude, the slope, four angular harmonics and the log noise variance.
PRIOR_PRECISIONS = torch.tensor([0, 0.03, 0.01, 0.01, 0.01, 0.01, 0])
SCORING_STEPS = 12


def make_gaussian_psf(std: float, across: float | None = None, angle: float = 0) -> Tensor:
    """A Gaussian with `std` pixels along `angle` (radians) and `across` pixels, by default `std`, across it."""
    radius = int(4 * max(std, across or 0) + 0.5)
    rows, columns = np.indices(2 * [2 * radius + 1]) - radius
    rotated = (columns + 1j * rows) * np.exp(-1j * angle)
    values = np.exp(-((rotated.real / std) ** 2 + (rotated.imag / (across or std)) ** 2) / 2)
    return torch.from_numpy(values / values.sum()).float()


def _make_window(side: int) -> Tensor:
    return torch.hann_window(side + 2, periodic=False)[1:-1]


def compute_welch_spectrum(grey: Tensor, side: int) -> Tensor:
    """The mean periodogram of the overlapping tiles of (H, W) (Welch 1967). White noise gives its variance."""
    tiles = grey.unfold(0, side, max(side // 3, 1)).unfold(1, side, max(side // 3, 1)).flatten(0, 1)
    window = _make_window(side) * _make_window(side)[:, None]
    return rfft2((tiles - tiles.mean((1, 2), True)) * window).abs().square().mean(0) / window.square().sum()


class SpectralLikelihood:
    """Of a grey image (H, W), from tiles of at most `tile_side` pixels."""

    def __init__(self, grey: Tensor, tile_side: int = TILE_SIDE) -> None:
        self.side = side = min(tile_side, *grey.shape)
        taper, power = _make_window(side), compute_welch_spectrum(grey, side)
        frequency = torch.complex(*torch.broadcast_tensors(rfftfreq(side), fftfreq(side)[:, None]))
        self.band = (frequency.abs() > 2.5 / side) & (frequency.abs() <= 0.5)
        self.power, self.frequencies = power[self.band] + 1e-10, frequency[self.band]
        radius, angle = self.frequencies.abs(), self.frequencies.angle()
        self.weights = 1 / radius / (1 / radius).sum()  # every ring has the same total weight
        harmonics = [function(order * angle) for order in (2, 4) for function in (torch.cos, torch.sin)]
        self.basis = torch.stack([torch.ones_like(radius), (radius / 0.1).log(), *harmonics], 1)
        self.scene = (radius / 0.1) ** TYPICAL_SLOPE * (-((2 * torch.pi * INTRINSIC_BLUR_STD * radius) ** 2)).exp()
        lags = fftfreq(side, 1 / side).abs().long()
        overlap = torch.stack([(taper[lag:] * taper[: side - lag]).sum() for lag in lags]) / taper.square().sum()
        self.lag_window = overlap * overlap[:, None]

    def compute_power_transfer(self, kernel: Tensor) -> Tensor:
        """|K|² in the band, with the spectral leakage of the tiles' window."""
        autocorrelation = irfft2(rfft2(pad_psf_circularly(kernel, self.side, self.side)).abs() ** 2, s=2 * [self.side])
        return rfft2(autocorrelation * self.lag_window).real[self.band].clamp(min=1e-9)

    def compute_misfits(self, kernels: list[Tensor]) -> Tensor:
        """Each kernel's negative log-likelihood in nats per frequency, minimised over the model by Fisher scoring."""
        shapes = torch.stack([self.scene * self.compute_power_transfer(kernel) for kernel in kernels])
        values = torch.zeros(len(kernels), len(PRIOR_PRECISIONS))
        values[:, 0], values[:, -1] = (self.power.sum() / shapes.sum(1)).log(), self.power.quantile(0.1).log()
        for _ in range(SCORING_STEPS):
            signal, noise = shapes * (values[:, :-1] @ self.basis.T).exp(), values[:, -1:].exp()
            ratio, signal_fraction = self.power / (signal + noise), (signal / (signal + noise))[..., None]
            misfit = (ratio - ratio.log() - 1) @ self.weights + values.square() @ PRIOR_PRECISIONS / 2
            jacobian = torch.cat([signal_fraction * self.basis, 1 - signal_fraction], 2)
            weighted = jacobian.mT * self.weights
            hessian = (weighted * ratio.clamp(min=1)[:, None]) @ jacobian + (PRIOR_PRECISIONS + 1e-3).diag()
            gradient = (weighted @ (1 - ratio)[..., None])[..., 0] + PRIOR_PRECISIONS * values
            values = values - torch.linalg.solve(hessian, gradient).clamp(-1.5, 1.5)
        return misfit

    @cached_property
    def _sharp_misfit(self) -> Tensor:
        return self.compute_misfits(list(map(make_gaussian_psf, SHARP_STDS))).min()

    def compute_gain(self, kernel: Tensor) -> float:
        """The log-likelihood ratio of `kernel` to no blur, in nats per frequency."""
        return float(self._sharp_misfit - self.compute_misfits([kernel]))

    def search_grid(
        self, make_psf: Callable[..., Tensor], grid: Sequence[tuple[float, ...]]
    ) -> tuple[float, tuple[float, ...]]:
        """The least misfit of `make_psf` over a `grid` of argument tuples, and the arguments that reach it."""
        misfits = self.compute_misfits([make_psf(*arguments) for arguments in grid])
        return float(misfits.min()), grid[int(misfits.argmin())]
