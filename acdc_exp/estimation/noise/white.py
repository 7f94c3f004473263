"""The level of white noise, from the finest detail of an image's smoothest patches."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import chdtri, comb, ndtri
from torch import Tensor

from acdc_exp.core.spectra import LUMA, convert_opponent
from acdc_exp.estimation.noise.block_features import OUTLIER_THRESHOLD

MAX_PATCHES = 40_000
DIFFERENCE_ORDER, MIN_DIFFERENCES = 3, 16


def _estimate_pca_variance(patches: np.ndarray) -> float:
    """Image content fills the first principal components of patches, and white noise all alike (Chen et al. 2015).

    Drop the largest variances until the rest are spread evenly about their mean.
    """
    variances = np.linalg.eigvalsh(np.cov(patches, rowvar=False))
    for count in range(len(variances), 0, -1):
        if variances[:count].mean() <= np.median(variances[:count]):
            break
    return max(float(variances[:count].mean()), 0)


def _estimate_weak_texture_variance(patches: np.ndarray) -> float:
    """Fine texture passes for noise, so narrow down to the patches that noise alone can explain (Liu et al. 2013)."""
    size, variance = patches.shape[1], _estimate_pca_variance(patches)
    energy = size * patches.var(1)
    for _ in range(6):
        limit = max(variance * chdtri(size - 1, 1e-4), np.partition(energy, 10 * size - 1)[10 * size - 1])
        variance = min(variance, _estimate_pca_variance(patches[energy <= limit]))
    return variance


def _extract_patches(
    pixels: Tensor, known: Tensor | None, rows: int, columns: int, max_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Of brightness, since JPEG wipes out colour noise; and whether each is unclipped and not painted over."""
    stride = int((pixels[0].numel() / max_count) ** 0.5) | 1  # odd, so as not to lock on to JPEG's blocks

    def listed(planes: Tensor) -> np.ndarray:
        windows = sliding_window_view(planes.cpu().numpy(), (rows, columns), (-2, -1))
        return windows[..., ::stride, ::stride, :, :].reshape(*planes.shape[:-2], -1, rows, columns)

    patches = listed(pixels) if known is None else listed(pixels)[:, listed(known).all((1, 2))]
    weights = LUMA if len(pixels) == 3 else np.ones(len(pixels), np.float32)
    brightness = np.tensordot(weights / np.linalg.norm(weights), patches, 1)
    is_free = (np.abs(patches) != 1).all(0).mean((1, 2)) > 0.9
    is_free &= (np.abs(patches) < OUTLIER_THRESHOLD).all((0, 2, 3))
    if rows > 4:
        is_free &= ~((np.ptp(brightness, 1) == 0).any(1) | (np.ptp(brightness, 2) == 0).any(1))
    return brightness.reshape(-1, rows * columns), is_free


def estimate_white_noise_std(images: Sequence[Tensor], known: Sequence[Tensor | None]) -> float:
    """Of (C, H, W) images together. Large patches tell noise best, but a riddled image has only small ones."""
    for rows, columns in ((7, 7), (4, 4), (2, 2), (1, 2)):
        pairs = [
            pair for pair in zip(images, known, strict=True) if pair[0].shape[1] >= rows and pair[0].shape[2] >= columns
        ]
        if pairs:
            found = [_extract_patches(*pair, rows, columns, MAX_PATCHES // len(pairs)) for pair in pairs]
            patches, is_free = map(np.concatenate, zip(*found, strict=True))
            for chosen in (patches[is_free], patches) if is_free.sum() > len(patches) / 10 else (patches,):
                if len(chosen) >= 10 * rows * columns:
                    return _estimate_weak_texture_variance(chosen) ** 0.5
    return 0.0


def estimate_std_from_differences(images: Sequence[Tensor], known: Sequence[Tensor | None]) -> float:
    """White noise std of images (C, H, W) that are too small for patch statistics; 0 if too few pixels are known.

    It is the median absolute finite difference along the longer side, in the opponent channel with the least texture.
    """
    samples = []
    for image, mask in zip(images, known, strict=True):
        values = convert_opponent(image if mask is None else image.where(mask, np.nan)).cpu().numpy()
        differences = np.diff(values, DIFFERENCE_ORDER, 1 if image.shape[1] > image.shape[2] else 2)
        samples.append(differences[:, np.isfinite(differences).all(0)])
    magnitudes = np.abs(np.concatenate(samples, 1))
    if magnitudes.shape[1] < MIN_DIFFERENCES:
        return 0.0
    noise_gain = comb(2 * DIFFERENCE_ORDER, DIFFERENCE_ORDER) ** 0.5
    return float(np.median(magnitudes, 1).min() / (ndtri(0.75) * noise_gain))
