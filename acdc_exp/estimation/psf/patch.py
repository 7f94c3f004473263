"""The grey patch from which a PSF is estimated, its sample weights, and the statistics that compare kernels on it."""

from functools import cached_property

import numpy as np
import scipy.fft
import torch
from scipy import ndimage
from torch import Tensor

from acdc_exp.estimation.image_statistics import find_max_contrast_patch
from acdc_exp.estimation.psf.periodic_grid import PeriodicGrid
from acdc_exp.estimation.psf.spectral_likelihood import SpectralLikelihood

MIN_SIDE, PATCH_SIDE = 32, 384  # pixels
CONTRAST = 0.22  # the standard deviation for which penalties and regularisation weights are given
CLIP_LEVEL = 0.93
CLIP_MARGIN = 5  # pixels around a clipped sample, where a highlight's steep flank is not linear either
MIN_CLIPPED_FRACTION = 0.005
MIN_UNCLIPPED_FRACTION = 0.3  # below it the white is a background, such as paper, and not a highlight
IMPULSE_MARGIN = 0.1  # on [-1, 1]
CONTRAST_WINDOW_STD = 7  # pixels
BORDER = 8  # pixels that a deconvolution's statistics omit


def _remove_impulses(grey: Tensor) -> Tensor:
    """Replace by their 3×3 median the samples of (H, W) that lie far outside their neighbours' interquartile range."""
    neighbours = np.lib.stride_tricks.sliding_window_view(np.pad(grey.numpy(), 1, "reflect"), (3, 3))
    low, median, high = torch.from_numpy(np.sort(neighbours.reshape(*grey.shape, 9))[..., 2:7:2]).unbind(2)
    return grey.where((grey - grey.clamp(low, high)).abs() < 3 * (high - low) + IMPULSE_MARGIN, median)


def _apply_gradient_weights(grey: Tensor, weights: np.ndarray) -> Tensor:
    """The image (H, W) whose gradients are nearest to those of `grey` times `weights`, by a Poisson solve."""
    down = np.diff(grey.numpy(), axis=0) * np.minimum(weights[1:], weights[:-1])
    across = np.diff(grey.numpy(), axis=1) * np.minimum(weights[:, 1:], weights[:, :-1])
    divergence = np.diff(down, axis=0, prepend=0, append=0) + np.diff(across, axis=1, prepend=0, append=0)
    laplacian = np.add.outer(*(2 * np.cos(np.pi * np.arange(length) / length) - 2 for length in grey.shape))
    laplacian[0, 0] = 1
    return torch.from_numpy(scipy.fft.idctn(scipy.fft.dctn(divergence) / laplacian)).float() + grey.mean()


class EstimationPatch:
    """The square of at most `side` pixels that has the most contrast in y (1, C, H, W), on the scale [-1, 1]."""

    def __init__(self, y: Tensor, noise_std: float, side: int = PATCH_SIDE) -> None:
        stride = max(max(y.shape[2:]) // 1024, 1)
        preview = y[..., ::stride, ::stride].mean(1, True).clamp(max=0.7)  # highlights do not count as contrast
        top, left = (axis.start * stride for axis in find_max_contrast_patch(preview, side // stride))
        channels = y[0, :, top : top + side, left : left + side].float().cpu().clamp(-1, 1)
        channel_weights = (-40 * (channels > 0.98).float().mean((1, 2), True)).softmax(0)  # favours unclipped channels
        grey = (channels * channel_weights).sum(0)
        self.grey, self.noise_std = _remove_impulses(grey), noise_std / y.shape[1] ** 0.5
        self.is_clipped = ((((channels > CLIP_LEVEL) * channel_weights).sum(0) > 0.1) & (self.grey == grey)).numpy()
        self.is_usable = min(self.grey.shape) >= MIN_SIDE and bool(self.grey.std() > 1e-3)

    @cached_property
    def equalised(self) -> Tensor:
        """`grey` with a weight of 0 near clipped samples, and a lower weight where the local contrast is high.

        The strongest edges depart most from a linear blur, and would otherwise dominate every least-squares fit.
        """
        is_valid = ~ndimage.binary_dilation(self.is_clipped, iterations=CLIP_MARGIN)
        is_valid |= is_valid.mean() < MIN_UNCLIPPED_FRACTION
        weights = ndimage.gaussian_filter(is_valid.astype(np.float32), 1.5)
        gradients = weights * ndimage.gaussian_gradient_magnitude(self.grey.numpy(), 1)
        energy = ndimage.gaussian_filter(gradients**2, CONTRAST_WINDOW_STD)
        reference = np.median(energy[is_valid]) + 0.1 * energy.mean() + 1e-12
        return _apply_gradient_weights(self.grey, weights / np.sqrt(1 + energy / reference))

    @property
    def weighted(self) -> Tensor:
        """`equalised` if there are clipped highlights, and otherwise `grey`."""
        return self.equalised if self.is_clipped.mean() > MIN_CLIPPED_FRACTION else self.grey

    @cached_property
    def spectrum(self) -> SpectralLikelihood:
        return SpectralLikelihood(self.weighted)

    @property
    def normalised_noise_std(self) -> float:
        return self.noise_std * CONTRAST / float(self.grey.std())

    def measure_gradient_spread(self, kernel: Tensor) -> float:
        """The L1/L2 ratio of the gradients after Tikhonov deconvolution, from 0 to 1. Blur and ringing raise it."""
        grid = PeriodicGrid(self.grey[None, None] - self.grey.mean(), len(kernel))
        spectrum = grid.deconvolve(kernel, max(0.02, 100 * self.normalised_noise_std**2))
        height, width = self.grey.shape
        x = grid.to_image(spectrum)[0, 0, BORDER : height - BORDER, BORDER : width - BORDER]
        gradients = torch.hypot(x.diff(dim=0)[:, 1:], x.diff(dim=1)[1:])
        return float(gradients.mean() / (gradients.square().mean().sqrt() + 1e-9))
