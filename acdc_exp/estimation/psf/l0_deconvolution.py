"""Blind deconvolution with L0 priors (Cho and Lee 2009; Xu, Zheng and Jia 2013; for text, Pan et al. 2014).

From coarse to fine, it alternates between a latent image with sparse gradients and the least-squares kernel.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.ndimage
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fft import irfft2, rfft2

from acdc_exp.estimation.psf.kernels import resample_kernel, threshold_kernel, trim_kernel
from acdc_exp.estimation.psf.periodic_grid import PeriodicGrid, compute_gradients, solve_kernel

SCALE_STEP = 2**0.5
KERNEL_STEPS, KERNEL_RIDGE = 30, 0.02
INITIAL_PENALTY_FACTOR, PENALTY_DECAY = 4, 1.1  # continuation: the first rounds keep only the strongest edges
TAP_THRESHOLD = 0.04  # of the kernel's peak, and of its largest connected component's mass


class L0Settings(NamedTuple):
    side: int  # of the kernel's support, odd
    penalty: float  # for each non-zero gradient
    intensity_weight: float = 0  # of the penalty for each positive pixel; the image's background must be 0
    max_level: int = 9  # of the pyramid
    round_count: int = 5  # at each level
    edge_fraction: float = 0.1  # of the pixels, whose gradients the kernel is fitted to


def _solve_latent_image(grid: PeriodicGrid, transfer: Tensor, penalty: float, intensity_weight: float) -> Tensor:
    """argmin ‖kernel ∗ x − image‖² + penalty · (‖∇x‖₀ + intensity_weight · ‖x‖₀), by half-quadratic splitting."""
    data, power, x, weight = transfer.conj() * rfft2(grid.padded), transfer.abs().square(), grid.padded, 2 * penalty
    while weight < 30:
        gradients = compute_gradients(x)
        down, across = (gradients * (gradients.square().sum(1, True) > penalty / weight)).chunk(2, 1)
        target = down - down.roll(-1, 2) + across - across.roll(-1, 3)
        if intensity_weight:
            target += intensity_weight * F.threshold(x, math.sqrt(penalty / weight), 0)
        inverse = 1 / (power + weight * (grid.laplacian + intensity_weight))
        x = grid.to_image((data + weight * rfft2(target)) * inverse)
        weight *= 2.5
    return x


def _update_kernel(grid: PeriodicGrid, kernel: Tensor, penalty: float, settings: L0Settings) -> Tensor:
    transfer = grid.to_transfer(kernel)
    x = _solve_latent_image(grid, transfer, penalty, settings.intensity_weight)
    grid.impute_padding(rfft2(x) * transfer)
    strength = (gradients := compute_gradients(x) * grid.known_gradients).square().sum(1, True)
    threshold = strength[..., ::3, ::3].quantile(1 - settings.edge_fraction * float(grid.known.float().mean()))
    edges = rfft2(gradients * (strength > threshold))
    taps = solve_kernel(grid, edges, grid.impute_gradients(edges * transfer), kernel, KERNEL_RIDGE, KERNEL_STEPS)
    return threshold_kernel(taps, TAP_THRESHOLD) if taps.sum() > 0 else kernel


def _remove_isolated_taps(kernel: Tensor) -> Tensor:
    """Also moves the centroid to within half a pixel of the centre."""
    values = kernel.numpy()
    labels, count = scipy.ndimage.label(scipy.ndimage.binary_dilation(values > 0))
    masses = scipy.ndimage.sum_labels(values, labels, range(count + 1))
    values = values * (masses > TAP_THRESHOLD * masses.max())[labels]
    moved = scipy.ndimage.shift(values, len(values) // 2 - np.round(scipy.ndimage.center_of_mass(values)), order=0)
    return torch.from_numpy(moved / moved.sum()) if moved.any() else kernel


def estimate_kernel_l0(grey: Tensor, settings: L0Settings, start: Tensor | None = None) -> Tensor:
    """The kernel of an image (H, W). With a `start` kernel, only the finest level is solved."""
    top_level = min(max(round(math.log(settings.side / 5, SCALE_STEP)), 0), settings.max_level) if start is None else 0
    kernel = resample_kernel(torch.ones(1, 1), 1.5, 3) if start is None else start
    penalty = settings.penalty * (INITIAL_PENALTY_FACTOR if start is None else 1)
    for level in range(top_level, -1, -1):
        scale = SCALE_STEP**level
        size = [max(round(length / scale), 4) for length in grey.shape]
        side = 2 * math.ceil(settings.side / scale / 2 - 0.5) + 1
        grid = PeriodicGrid(F.interpolate(grey[None, None], size, mode="bilinear", antialias=True), side)
        kernel = resample_kernel(kernel, SCALE_STEP if level < top_level else 1, side)
        for _ in range(settings.round_count):
            kernel = _update_kernel(grid, kernel, penalty, settings)
            penalty = max(penalty / PENALTY_DECAY, settings.penalty)
        kernel = _remove_isolated_taps(kernel)
    return trim_kernel(kernel)


def compute_kernel_similarity(first: Tensor, second: Tensor) -> float:
    """The largest normalised cross-correlation of two kernels (h, w), from 0 to 1 (Hu and Yang 2012)."""
    size = [a + b for a, b in zip(first.shape, second.shape, strict=True)]
    correlation = irfft2(rfft2(first, s=size) * rfft2(second, s=size).conj(), s=size)
    return float(correlation.max() / (first.norm() * second.norm()))
