"""Geometric operations on a PSF (side, side) with an odd side, non-negative taps and a sum of 1."""

import numpy as np
import scipy.ndimage
import torch
from torch import Tensor


def trim_kernel(kernel: Tensor) -> Tensor:
    """Crop to the smallest centred square that contains every non-zero tap."""
    centre = len(kernel) // 2
    radius = int((kernel.nonzero() - centre).abs().max())
    return kernel[centre - radius : centre + radius + 1, centre - radius : centre + radius + 1]


def threshold_kernel(kernel: Tensor, fraction: float) -> Tensor:
    """Zero the taps below this `fraction` of the peak, and normalise."""
    kernel = kernel * (kernel > fraction * kernel.max())
    return kernel / kernel.sum()


def centre_kernel(kernel: Tensor, decimals: int = 3) -> Tensor:
    """Move the centroid to the centre, by a shift in pixels that is rounded to `decimals`."""
    values = np.pad(kernel.numpy(), len(kernel) // 2 + 1)
    offset = len(values) // 2 - np.array(scipy.ndimage.center_of_mass(values))
    return trim_kernel(threshold_kernel(torch.from_numpy(scipy.ndimage.shift(values, offset.round(decimals))), 0.01))


def resample_kernel(kernel: Tensor, factor: float, side: int) -> Tensor:
    """Enlarge bilinearly by `factor` onto a support of this `side`."""
    coordinates = (np.indices((side, side)) - side // 2) / factor + len(kernel) // 2
    values = scipy.ndimage.map_coordinates(kernel.numpy(), coordinates, order=1, mode="grid-constant")
    return torch.from_numpy(values / values.sum())


def measure_major_std(kernel: Tensor) -> float:
    """The standard deviation along the principal axis, in pixels."""
    covariance = np.cov(np.indices(kernel.shape).reshape(2, -1), aweights=kernel.relu().flatten().numpy(), bias=True)
    return float(np.linalg.eigvalsh(covariance)[-1].clip(0)) ** 0.5


def upsample_kernel(kernel: Tensor, factor: int) -> Tensor:
    """Enlarge by `factor` with cubic splines, which widen a thin trajectory less than bilinear interpolation does."""
    values = np.pad(kernel.numpy(), 1)
    enlarged = scipy.ndimage.zoom(values, (factor * (len(values) - 1) + 1) / len(values))
    return trim_kernel(threshold_kernel(torch.from_numpy(enlarged), 0.02))
