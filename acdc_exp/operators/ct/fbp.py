"""Filtered back-projection (Kak and Slaney, chapter 3)."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from scipy.fft import next_fast_len
from torch import Tensor
from torch.fft import fftfreq, irfft, rfft, rfftfreq

from acdc_exp.operators.ct.geometry import CTGeometry

MAX_ANGULAR_GAP = 6  # in mean gaps; a wider one is a missing wedge, which its neighbouring views do not represent


def apply_ramp_filter(sinograms: Tensor, cutoff: float | None) -> Tensor:
    """Filter the last axis, with a Hann window that ends at `cutoff` times the Nyquist frequency, if given."""
    length = 2 * next_fast_len(sinograms.shape[-1], real=True)
    # The ramp is sampled in space; sampled in frequency, it would shift the mean.
    lag = fftfreq(length, 1 / length, device=sinograms.device).round()
    response = rfft(torch.where(lag == 0, 0.25, -(lag % 2) / (math.pi * lag) ** 2)).real.to(sinograms.dtype)
    if cutoff is not None:
        response = response * (math.pi * (rfftfreq(length, device=lag.device) / cutoff).clamp(max=0.5)).cos() ** 2
    return irfft(response * rfft(sinograms, length), length)[..., : sinograms.shape[-1]]


def interpolate_missing(sinograms: np.ndarray) -> np.ndarray:
    """Replace the non-finite values of (..., views, bins) by linear interpolation between bins, or else views."""
    filled = sinograms.copy()
    for array in (filled, filled.swapaxes(-1, -2)):
        is_valid = np.isfinite(array)
        for index in map(tuple, np.argwhere(is_valid.any(-1) & ~is_valid.all(-1))):
            positions = np.flatnonzero(is_valid[index])
            array[index] = np.interp(np.arange(array.shape[-1]), positions, array[index][positions])
    return filled


def _compute_view_weights(geometry: CTGeometry) -> np.ndarray:
    """The angular interval that is nearest to each view, scaled to a total of π."""
    period = 180 if geometry.source is None else 360
    order = np.argsort(angles := np.mod(geometry.angles, period))
    gaps = np.diff(angles[order], append=angles[order[0]] + period).clip(max=MAX_ANGULAR_GAP * period / len(angles))
    weights = ((gaps + np.roll(gaps, 1)) / 2)[np.argsort(order)]
    return math.pi * weights / weights.sum()


def reconstruct_fbp(sinograms: Tensor, geometry: CTGeometry, cutoff: float | None = None, margin: int = 0) -> Tensor:
    """Images (B, C, H, W) from line integrals (B, C, views, bins). A fan beam needs a full rotation.

    cutoff: as in `apply_ramp_filter`.
    margin: for truncated views, the number of bins beyond each end over which the edge value decays to zero.
    """
    taper = torch.linspace(0, 1, margin + 1, device=sinograms.device)[:-1].sqrt()  # like the chords of a cylinder
    sinograms = torch.cat([sinograms[..., :1] * taper, sinograms, sinograms[..., -1:] * taper.flip(0)], -1)
    bins, centre, source = sinograms.shape[-1], geometry.centre + margin, geometry.source
    if source is not None:
        tangents = (torch.arange(bins, device=sinograms.device) - centre) / (source + geometry.detector)
        sinograms = sinograms * geometry.magnification / (1 + tangents**2).sqrt()
    views = F.pad(apply_ramp_filter(sinograms, cutoff), (1, 1)).unbind(2)
    ys, xs = map(sinograms.new_tensor, geometry.get_grid())
    image = sinograms.new_zeros(*sinograms.shape[:2], geometry.height, geometry.width)
    for view, angle, weight in zip(views, np.radians(geometry.angles), _compute_view_weights(geometry), strict=True):
        cos, sin = math.cos(angle), math.sin(angle)
        scale = 1 if source is None else source / (source + ys[:, None] * cos - xs * sin)
        positions = (geometry.magnification * sin * ys[:, None] + geometry.magnification * cos * xs) * scale
        positions = positions.add_(centre + 1).clamp_(0, bins + 0.999).flatten()
        left = positions.int()
        values = view.index_select(2, left).lerp_(view[..., 1:].index_select(2, left), positions.frac_())
        image += values.view_as(image) * (float(weight) * scale**2)
    return image
