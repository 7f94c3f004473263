"""Correction of a given PSF that is mirrored, rotated or too wide, when the image clearly prefers another."""

from functools import partial

import numpy as np
import scipy.ndimage
import torch
import torch.nn.functional as F
from torch import Tensor

from acdc_exp.estimation.psf.kernels import measure_major_std, trim_kernel
from acdc_exp.estimation.psf.l0_deconvolution import compute_kernel_similarity
from acdc_exp.estimation.psf.patch import EstimationPatch
from acdc_exp.estimation.psf.periodic_grid import PeriodicGrid, compute_gradients
from acdc_exp.estimation.psf.spectral_likelihood import SpectralLikelihood

PATCH_SIDE, TILE_SIDE = 224, 64  # pixels
MAX_KERNEL_STD = 12  # pixels; the tiles cannot resolve the spectrum of a longer kernel
# In nats per frequency. The worse the spectral model fits a scene, the more a wrong kernel can gain.
MIN_GAIN, GAIN_PER_MISFIT = 0.035, 0.2
ANGLE_STEP, SCALE_STEP, SEARCH_STEPS = 12, 0.8, (1, 1, 1, 0.5, 0.25, 0.25)  # degrees, a factor, and multiples of both
MAX_FLIP_SIMILARITY = 0.9  # a kernel that is more symmetric is as good as its 180° rotation
MIN_FLIP_SCORE, BLOCK_SIDE = 2.5, 16  # a t-statistic, and the side in pixels of the blocks that are its samples


def warp_kernel(kernel: Tensor, degrees: float, scale: float) -> Tensor:
    """Rotate a kernel (h, w) anticlockwise about its centre and scale it, with cubic splines."""
    radius = int(np.hypot(*kernel.shape) / 2) + 1
    rows, columns = np.indices(2 * [2 * radius + 1]) - radius
    source = (columns + 1j * rows) * np.exp(1j * np.radians(degrees)) / scale
    coordinates = [source.imag + (kernel.shape[0] - 1) // 2, source.real + (kernel.shape[1] - 1) // 2]
    values = scipy.ndimage.map_coordinates(kernel.numpy(), coordinates, mode="grid-constant")
    values *= values > 1e-3 * values.max()
    return trim_kernel(torch.from_numpy(values / values.sum()))


def _search_warps(spectrum: SpectralLikelihood, kernel: Tensor) -> tuple[float, Tensor]:
    """The misfit and the kernel of the best rotation and contraction, by pattern search.

    A kernel is never widened: a soft scene would pass for that, and too narrow a kernel causes no ringing.
    """
    best: tuple[float, ...] = (0, 1)
    for step in SEARCH_STEPS:
        (degrees, scale), factor = best, SCALE_STEP**step
        grid = [(degrees + sign * step * ANGLE_STEP, scale) for sign in (0, -1, 1)]
        grid += [(degrees, scale * factor), (degrees, min(scale / factor, 1))]
        misfit, best = spectrum.search_grid(partial(warp_kernel, kernel), grid)
    return misfit, warp_kernel(kernel, *best)


def _compute_flip_score(patch: EstimationPatch, kernel: Tensor) -> float:
    """A paired t-statistic for sparser gradients under the kernel's 180° rotation, which has the same |K|."""
    if compute_kernel_similarity(kernel, kernel.flip(0, 1)) > MAX_FLIP_SIMILARITY:
        return 0
    powers, margin, (height, width) = [], int(2 * measure_major_std(kernel)) + 1, patch.grey.shape
    for candidate in (kernel, kernel.flip(0, 1)):
        grid = PeriodicGrid(patch.weighted[None, None], max(kernel.shape))
        spectrum = grid.deconvolve(candidate, (0.01 + 100 * patch.normalised_noise_std**2) * grid.laplacian)
        power = compute_gradients(grid.to_image(spectrum)).square().sum(1)
        powers.append(F.avg_pool2d(power[:, margin : height - margin, margin : width - margin], 3, 1))
    given, flipped = (torch.cat(powers) + 0.1 * torch.cat(powers).mean()).log()
    differences = F.avg_pool2d((given - flipped)[None], BLOCK_SIDE)
    return float(differences.mean() / (differences.std() + 1e-9)) * differences.numel() ** 0.5


def correct_psf(y: Tensor, kernel: Tensor, noise_std: float) -> Tensor | None:
    """A mirrored, rotated or narrower `kernel` (h, w) if the image clearly prefers one, and otherwise None.

    `y` is (1, C, H, W) in [-1, 1], and `noise_std` is on that scale. The result is on the CPU and sums to 1.
    """
    patch, kernel = EstimationPatch(y, noise_std, PATCH_SIDE), kernel.float().cpu() / float(kernel.sum())
    std = measure_major_std(kernel)
    if not patch.is_usable or std > MAX_KERNEL_STD or min(patch.grey.shape) < 4 * (std + BLOCK_SIDE):
        return None
    spectrum = SpectralLikelihood(patch.weighted, TILE_SIDE)
    # With the 180° rotation, which the spectrum cannot see, these are all eight flips and transpositions.
    orientations = [kernel.flip(0), kernel.T, kernel.rot90()]
    warps = [warp_kernel(kernel, *warp) for warp in ((ANGLE_STEP, 1), (-ANGLE_STEP, 1), (0, SCALE_STEP))]
    misfits = spectrum.compute_misfits([kernel, *orientations, *warps])
    best, gains = kernel, misfits[0] - misfits[1:]
    if gains.max() > MIN_GAIN / 2:
        misfit, warped = _search_warps(spectrum, kernel)
        gain, index = gains[: len(orientations)].max(0)
        threshold = MIN_GAIN + GAIN_PER_MISFIT * min(misfit, float(misfits.min()))
        # A flip is a likelier mistake than a rotation, so it wins a near tie.
        if gain > threshold and gain > misfits[0] - misfit - MIN_GAIN / 4:
            best = orientations[index]
            return best.flip(0, 1) if _compute_flip_score(patch, best) > 0 else best
        if misfits[0] - misfit > threshold:
            best = warped
    if _compute_flip_score(patch, best) > MIN_FLIP_SCORE:
        return best.flip(0, 1)
    return None if best is kernel else best
