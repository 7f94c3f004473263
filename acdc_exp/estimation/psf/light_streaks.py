"""A motion PSF from the streaks of point lights (after Hu, Cho, Wang and Yang 2014).

Gamma encoding and clipping give a streak sharp edges, so an edge-based estimate returns no blur for a night shot.
Here a streak's ridge initialises blind Richardson–Lucy in linear light, with clipped samples as lower bounds.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor
from torch.fft import rfft2

from acdc_exp.estimation.psf.kernels import centre_kernel, measure_major_std, threshold_kernel
from acdc_exp.estimation.psf.l0_deconvolution import compute_kernel_similarity
from acdc_exp.estimation.psf.patch import CLIP_LEVEL, EstimationPatch
from acdc_exp.estimation.psf.periodic_grid import PeriodicGrid
from acdc_exp.estimation.psf.spectral_likelihood import SpectralLikelihood

GAMMA = 2.2
OPENING_SIZE = 13  # pixels; wider structures are background
MIN_CONTRAST = 0.1  # of a streak over the background, on [0, 1]
MIN_ISOLATION = 4  # a streak's contrast over the RMS contrast of its surroundings; most texture has less
MIN_STREAK_STD, MAX_STREAK_LENGTH = 2.7, 67  # pixels; a shorter streak cannot be told from the shape of a lamp
STREAK_COUNT, FIT_COUNT = 16, 4  # how many streaks are compared, and how many of them initialise a fit
MIN_STREAK_SIMILARITY = 0.8  # to another streak
MAX_AREA_RATIO = 0.2  # the true PSF collapses the streaks into points
MIN_SPECTRAL_GAIN = -0.06  # a dark background gives little evidence for a blur, but a sharp one refutes tubular lamps
ROUND_COUNT, IMAGE_STEPS, KERNEL_STEPS = 6, 8, 4
SPARSITY_EXPONENT = 0.4  # of a source over its local peak; counters the drift of blind deconvolution towards no blur


class StreakFit(NamedTuple):
    kernel: Tensor
    area_ratio: float  # the effective area of the deconvolved lights over that of their streaks
    residual_ratio: float  # the share of the lights' Kullback–Leibler divergence that non-negative sources leave


def _extract_ridge(contrast: np.ndarray, half_width: float) -> Tensor:
    """The centre line of a streak, from the Hessian at the scale of its `half_width`."""
    square = np.pad(contrast, [(0, max(contrast.shape) // 2 * 2 + 1 - length) for length in contrast.shape])
    yy, xx, xy = (
        ndimage.gaussian_filter(square**2, max(0.7 * half_width, 1), order, mode="constant")
        for order in ((2, 0), (0, 2), (1, 1))
    )
    curvature = (np.hypot((yy - xx) / 2, xy) - (yy + xx) / 2) * (square > 0)
    ridge = (curvature - 0.25 * curvature.max()).clip(0) ** (1 + half_width / 3)
    return centre_kernel(torch.from_numpy(ridge / ridge.sum()))


def find_streaks(grey: Tensor) -> list[Tensor]:
    """The ridges of isolated bright curves in an image (H, W) in [-1, 1], as kernels; the most distinct come first."""
    contrast = ndimage.white_tophat(ndimage.gaussian_filter((grey.numpy() + 1) / 2, 0.7), OPENING_SIZE)
    is_bright = contrast > np.maximum(0.45 * ndimage.maximum_filter(contrast, 21), MIN_CONTRAST)
    labels, streaks = ndimage.label(is_bright, np.ones((3, 3)))[0], []
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        is_cut = any(axis.start < 2 or axis.stop > length - 2 for axis, length in zip(box, grey.shape, strict=True))
        if is_cut or not 2 * MIN_STREAK_STD < max(labels[box].shape) <= MAX_STREAK_LENGTH:
            continue
        window = tuple(slice(max(axis.start - 4, 0), axis.stop + 4) for axis in box)
        core, values = labels[window] == label, contrast[window]
        support = ndimage.binary_dilation(core, iterations=2)
        isolation = values[core].mean() / (np.sqrt(np.mean(values[~support] ** 2)) + 0.02)
        if isolation > MIN_ISOLATION:
            half_width = float(ndimage.distance_transform_edt(core).max())
            streaks.append((isolation / half_width, _extract_ridge(values * support, half_width)))
    ridges = [ridge for _, ridge in sorted(streaks, key=lambda streak: -streak[0])]
    return [ridge for ridge in ridges if measure_major_std(ridge) > MIN_STREAK_STD][:STREAK_COUNT]


def _measure_effective_area(light: Tensor) -> float:
    return float(light.sum().square() / light.square().sum())


def fit_streaks(grey: Tensor, ridge: Tensor) -> StreakFit:
    """Fit min(background + kernel ∗ sources, 1) to the linear light of an image (H, W), starting from `ridge`."""
    kernel = F.pad(ridge, 4 * [3])
    kernel = kernel + 0.03 * torch.from_numpy(ndimage.gaussian_filter(kernel.numpy(), 2))  # a zero tap would stay zero
    grid = PeriodicGrid(grey[None, None], len(kernel))
    light, is_clipped = ((grid.padded + 1) / 2).clamp(min=0.01) ** GAMMA, grid.padded > CLIP_LEVEL
    opened = ndimage.grey_opening(ndimage.gaussian_filter(light[0, 0].numpy(), 1), OPENING_SIZE)
    background = torch.from_numpy(ndimage.gaussian_filter(opened, 2))
    # A clipped area that is wider than a streak has an unknown radiance, which the background cannot represent.
    weights = grid.known & torch.from_numpy(ndimage.maximum_filter(opened, len(kernel) + OPENING_SIZE) < 0.8)
    sources = streaks = (light - background).clamp(min=1e-4)

    def compute_ratio(blurred: Tensor) -> Tensor:
        ratio = light / (grid.to_image(blurred).relu() + background)
        return ratio.where(~is_clipped | (ratio > 1), 1).where(weights, 1)

    def measure_divergence(blurred: Tensor) -> float:
        ratio = compute_ratio(blurred)
        return float((light * (ratio.log() - 1 + 1 / ratio)).sum())

    for round_index in range(ROUND_COUNT + 1):
        transfer = grid.to_transfer(kernel / kernel.sum())
        for _ in range(IMAGE_STEPS * (2 if round_index == 0 else 1)):
            update = grid.to_image(rfft2(compute_ratio(rfft2(sources) * transfer)) * transfer.conj())
            sources = sources * update.clamp(min=1e-3) ** 1.5  # the exponent accelerates the iteration
        if round_index == ROUND_COUNT:
            break
        peaks = torch.from_numpy(ndimage.maximum_filter(sources.numpy(), (1, 1, 9, 9)))
        sparse = sources * (sources / (peaks + 1e-9)) ** SPARSITY_EXPONENT
        spectrum, bright = rfft2(sparse * sources.sum() / sparse.sum()), sources * ((sources > 1) + 1e-3)
        adjoint = rfft2(bright / bright.sum()).conj()
        for _ in range(KERNEL_STEPS):
            ratio = compute_ratio(spectrum * grid.to_transfer(kernel / kernel.sum()))
            kernel = kernel * grid.to_taps(rfft2(ratio) * adjoint)[0, 0].clamp(min=0.1)
    return StreakFit(
        centre_kernel(threshold_kernel(kernel, 0.03), 0),
        _measure_effective_area(sources * weights) / _measure_effective_area(streaks * weights),
        measure_divergence(rfft2(sources) * transfer) / (measure_divergence(0 * transfer) + 1e-9),
    )


def estimate_streak_psf(patch: EstimationPatch) -> Tensor | None:
    """The PSF that a repeated streak shows, or None if there is none or the rest of the `patch` contradicts it."""
    ridges = find_streaks(patch.grey)
    repeated = [
        ridge
        for ridge in ridges
        if any(
            compute_kernel_similarity(ridge, other) > MIN_STREAK_SIMILARITY for other in ridges if other is not ridge
        )
    ]
    fits = [fit_streaks(patch.grey, ridge) for ridge in repeated[:FIT_COUNT]]
    fits = [fit for fit in fits if fit.area_ratio < MAX_AREA_RATIO and measure_major_std(fit.kernel) > MIN_STREAK_STD]
    if not fits:
        return None
    kernel = min(fits, key=lambda fit: fit.residual_ratio).kernel
    return kernel if SpectralLikelihood(patch.equalised).compute_gain(kernel) > MIN_SPECTRAL_GAIN else None
