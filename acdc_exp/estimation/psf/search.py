"""Blind estimation of a motion PSF: candidates, selection, refinement and validation."""

import numpy as np
import scipy.ndimage
import scipy.stats
import torch
import torch.nn.functional as F
from torch import Tensor

from acdc_exp.core.tensors import apply_gaussian_filter
from acdc_exp.estimation.psf.acceptance import MIN_GAIN, accept_kernel, is_plausible
from acdc_exp.estimation.psf.kernels import (
    centre_kernel,
    measure_major_std,
    resample_kernel,
    trim_kernel,
    upsample_kernel,
)
from acdc_exp.estimation.psf.l0_deconvolution import L0Settings, compute_kernel_similarity, estimate_kernel_l0
from acdc_exp.estimation.psf.light_streaks import estimate_streak_psf
from acdc_exp.estimation.psf.patch import CONTRAST, PATCH_SIDE, EstimationPatch
from acdc_exp.estimation.psf.refinement import Denoise, refine_kernel
from acdc_exp.estimation.psf.refiner_network import load_kernel_refiner

# No one setting is reliable, so several compete.
PLAIN_SETTINGS = (L0Settings(13, 1e-3), L0Settings(29, 2e-3), L0Settings(45, 1e-3))
EQUALISED_SETTINGS = (L0Settings(29, 3e-3, edge_fraction=0.3), L0Settings(33, 7e-4))
# The pyramid is short, since at coarse levels only the lines of a page remain, and the kernel would absorb them.
STROKE_SETTINGS = L0Settings(25, 4e-3, intensity_weight=1, max_level=2, round_count=8, edge_fraction=0.3)
COARSE_SETTINGS = (L0Settings(29, 1e-3), L0Settings(45, 1e-3))
MAX_DOWNSAMPLING, MIN_COARSE_STD = 4, 4.5  # the second is in coarse pixels: a line of 31 at twice the resolution
BACKGROUND_WINDOW = 31  # pixels
SPREAD_WEIGHT, ENTROPY_WEIGHT = 4, 0.045  # the entropy penalises diffuse kernels, which absorb the scene's patterns
MIN_PASSES, MAX_PASSES, CONVERGED_SIMILARITY = 2, 3, 0.92


def estimate_candidate(
    patch: EstimationPatch, grey: Tensor, settings: L0Settings, start: Tensor | None = None
) -> Tensor:
    """The L0 estimate on `grey` (H, W), one version of the `patch`, with at most a quarter of its side as support."""
    side = min(settings.side, max(min(grey.shape) // 8 * 2 + 1, 13))
    penalty = max(settings.penalty, 4 * patch.normalised_noise_std**2)
    return estimate_kernel_l0(grey * CONTRAST / grey.std(), settings._replace(side=side, penalty=penalty), start)


def _isolate_strokes(grey: Tensor) -> Tensor:
    """Subtract the local background, with the sign that makes the sparse foreground, such as ink, positive."""
    values = grey.numpy()
    skewness = scipy.stats.skew(values - scipy.ndimage.uniform_filter(values, BACKGROUND_WINDOW), None)
    values = values if skewness > 0 else -values
    minima = scipy.ndimage.minimum_filter(scipy.ndimage.gaussian_filter(values, 1), BACKGROUND_WINDOW)
    return torch.from_numpy(values - scipy.ndimage.uniform_filter(minima, BACKGROUND_WINDOW))


def _estimate_candidates(patch: EstimationPatch) -> list[Tensor]:
    return [
        *(estimate_candidate(patch, patch.grey, settings) for settings in PLAIN_SETTINGS),
        *(estimate_candidate(patch, patch.equalised, settings) for settings in EQUALISED_SETTINGS),
        estimate_candidate(patch, _isolate_strokes(patch.grey), STROKE_SETTINGS),
    ]


def _select_kernel(patch: EstimationPatch, kernels: list[Tensor]) -> Tensor:
    costs = [
        misfit
        + SPREAD_WEIGHT * patch.measure_gradient_spread(kernel)
        + ENTROPY_WEIGHT * torch.special.entr(kernel).sum()
        for misfit, kernel in zip(patch.spectrum.compute_misfits(kernels), kernels, strict=True)
    ]
    return kernels[int(np.argmin(costs))]


def _select_scale(y: Tensor, noise_std: float, patch: EstimationPatch) -> tuple[int, EstimationPatch, Tensor]:
    """A downsampling factor, with its patch and initial kernel. y is halved while that finds a better, long kernel."""
    factor, kernel = 1, _select_kernel(patch, _estimate_candidates(patch))
    while factor < MAX_DOWNSAMPLING and min(y.shape[2:]) >= PATCH_SIDE * factor:
        coarse = EstimationPatch(F.avg_pool2d(y, 2 * factor), noise_std / (2 * factor))
        if not coarse.is_usable:
            break
        halved = resample_kernel(
            apply_gaussian_filter(F.pad(kernel, 4 * [3])[None, None], 0.7)[0, 0], 0.5, len(kernel) | 1
        )
        candidates = [estimate_candidate(coarse, coarse.equalised, settings) for settings in COARSE_SETTINGS]
        best = _select_kernel(coarse, [halved, *candidates])
        if measure_major_std(best) < MIN_COARSE_STD or coarse.spectrum.compute_gain(best) < MIN_GAIN:
            break
        factor, patch, kernel = 2 * factor, coarse, trim_kernel(best)
    return factor, patch, kernel


def _refine_until_converged(patch: EstimationPatch, kernel: Tensor, prior: Denoise) -> Tensor:
    """Later shifts are by whole pixels, since interpolation would blur the kernel."""
    kernel = centre_kernel(kernel)
    for pass_count in range(1, MAX_PASSES + 1):
        refined = refine_kernel(
            patch.weighted[None, None], kernel, patch.noise_std, prior, load_kernel_refiner().refine
        )
        kernel, previous = centre_kernel(refined, 0), kernel
        if pass_count >= MIN_PASSES and compute_kernel_similarity(kernel, previous) > CONVERGED_SIMILARITY:
            break
    return kernel


def estimate_motion_psf(y: Tensor, noise_std: float, prior: Denoise) -> Tensor | None:
    """The motion PSF (side, side) of an image, or None if no kernel explains it better than no blur.

    `y` is (1, C, H, W) in [-1, 1], finite and gamma-encoded as in a file, and `noise_std` is on that scale.
    `prior(x, sigma)` denoises grey images (1, 1, h, w) on the CPU, and is called at most 30 times.
    """
    patch = EstimationPatch(y, noise_std)
    if not patch.is_usable:
        return None
    if (kernel := estimate_streak_psf(patch)) is not None:
        return kernel
    factor, patch, kernel = _select_scale(y, noise_std, patch)
    if not is_plausible(patch, kernel):
        return None
    kernel = _refine_until_converged(patch, kernel, prior)
    if not accept_kernel(patch, kernel):
        return None
    return kernel if factor == 1 else upsample_kernel(kernel, factor)
