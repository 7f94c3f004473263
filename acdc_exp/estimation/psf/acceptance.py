"""Tests of an estimated PSF against no blur. A scene's own pattern can mimic a blur, and deconvolving it does harm."""

import torch
import torch.nn.functional as F
from torch import Tensor

from acdc_exp.estimation.image_statistics import measure_edge_sharpness
from acdc_exp.estimation.psf.l0_deconvolution import compute_kernel_similarity
from acdc_exp.estimation.psf.patch import EstimationPatch
from acdc_exp.estimation.psf.spectral_likelihood import SHARP_STDS, SpectralLikelihood, make_gaussian_psf

MIN_GAIN = 0.02  # a significant difference in log-likelihood per frequency, or in the gradients' L1/L2 ratio
WINDOW_SIDE, WINDOW_TILE_SIDE = 64, 48  # pixels
SHARP_EDGE_RATIO = 1.8  # of `measure_edge_sharpness`; most sharp photographs exceed it, and few blurred ones
IMPULSE_SIMILARITY = 0.85  # to no blur; refinement turns a scene's pattern into an impulse with a faint halo


def _crop_sharpest_window(grey: Tensor) -> Tensor:
    """The square of (H, W) with the most power at the highest frequencies."""
    side, stride = min(WINDOW_SIDE, *grey.shape), 4
    power = F.avg_pool2d(grey.diff(2, 0).diff(2, 1).square()[None], side - 2, stride)[0]
    top, left = (stride * index for index in divmod(int(power.argmax()), power.shape[1]))
    return grey[top : top + side, left : left + side]


def _is_impulse_like(kernel: Tensor) -> bool:
    return any(compute_kernel_similarity(kernel, make_gaussian_psf(std)) > IMPULSE_SIMILARITY for std in SHARP_STDS)


def is_plausible(patch: EstimationPatch, kernel: Tensor) -> bool:
    """Whether an initial `kernel` is worth refining. An extended one gains likelihood as it is refined."""
    return patch.spectrum.compute_gain(kernel) > (MIN_GAIN if _is_impulse_like(kernel) else -MIN_GAIN)


def accept_kernel(patch: EstimationPatch, kernel: Tensor) -> bool:
    """Whether a refined `kernel` explains the `patch` better than no blur, and a sharp subject in it no worse."""
    if patch.spectrum.compute_gain(kernel) < MIN_GAIN:
        return False
    local_gain = SpectralLikelihood(_crop_sharpest_window(patch.weighted), WINDOW_TILE_SIDE).compute_gain(kernel)
    sharpening = patch.measure_gradient_spread(torch.ones(1, 1)) - patch.measure_gradient_spread(kernel)
    if _is_impulse_like(kernel):
        return sharpening > MIN_GAIN and local_gain > 2 * MIN_GAIN
    has_sharp_edges = measure_edge_sharpness(patch.grey, patch.noise_std) > SHARP_EDGE_RATIO
    return not has_sharp_edges or min(local_gain, sharpening) > -MIN_GAIN
