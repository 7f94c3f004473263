"""Banding: an independent offset for each row or column of a sensor."""

import numpy as np
import scipy.linalg
import scipy.ndimage
import scipy.stats
import torch
import torch.nn.functional as F
from torch import Tensor

from acdc_exp.core.spectra import convert_opponent

MIN_SIZE = 32
SEGMENT_COUNT = 16  # of each row
MIN_DIFFERENCE = 0.002  # between rows, on the scale [-1, 1]: a quarter of an 8-bit step
MIN_AGREEMENT, MIN_Z_SCORE = 0.2, 3  # of the row differences' rank correlation between any two quarters of the width
MAX_AUTOCORRELATION = -0.25  # of the row differences: -0.5 for independent offsets, and positive for a scene's stripes
VARIANCE_WINDOW = 7  # rows over which the scene's variance is pooled
IRLS_ITERATIONS = 5


def _is_banded(differences: np.ndarray) -> bool:
    """Quarters of the width share offsets, but not noise. Ranks keep a horizon, which they share too, from deciding."""
    quarters = differences.reshape(len(differences), 4, -1).mean(2)
    if scipy.stats.median_abs_deviation(quarters).min() < MIN_DIFFERENCE:
        return False
    ranks, is_pair = scipy.stats.zscore(scipy.stats.rankdata(quarters, axis=0)), ~np.eye(4, dtype=bool)
    agreement, lagged = ((ranks[lag:].T @ ranks[: len(ranks) - lag] / len(ranks))[is_pair] for lag in (0, 1))
    is_significant = agreement.min() > max(MIN_AGREEMENT, MIN_Z_SCORE / len(ranks) ** 0.5)
    return bool(is_significant and lagged.mean() < MAX_AUTOCORRELATION * agreement.mean())


def _fit_offsets(differences: np.ndarray) -> np.ndarray:
    """The posterior mean of white offsets c, from differences (rows − 1, segments) = diff(c) + the scene's."""
    offset_variance = scipy.stats.median_abs_deviation(np.diff(np.median(differences, 1)), scale="normal") ** 2 / 6
    estimate = np.median(differences, 1)
    for _ in range(IRLS_ITERATIONS):
        squares = (differences - estimate[:, None]) ** 2
        weights = 1 / (scipy.ndimage.uniform_filter1d(squares, VARIANCE_WINDOW, 0) + 1e-4 * offset_variance)
        means = np.average(differences, 1, weights)
        # What all segments share at low frequencies is the scene's gradient: diff(c) has little power there.
        gradients = scipy.ndimage.gaussian_filter1d(means, VARIANCE_WINDOW // 2)
        precision = 1 / (1 / weights.sum(1) + scipy.ndimage.uniform_filter1d(gradients**2, VARIANCE_WINDOW))
        bands = np.stack([np.pad(-precision, (1, 0)), np.convolve(precision, [1, 1]) + 1 / offset_variance])
        offsets = scipy.linalg.solveh_banded(bands, np.convolve(precision * means, [-1, 1]))
        estimate = np.diff(offsets)
    return offsets


def estimate_row_offsets(image: Tensor) -> Tensor:
    """Offsets (C, H, 1) of an image (C, H, W); zero unless the image shows banding."""
    offsets = image.new_zeros(*image.shape[:2], 1)
    if min(image.shape[1:]) >= MIN_SIZE:
        segments = convert_opponent(F.adaptive_avg_pool2d(image, (image.shape[1], SEGMENT_COUNT)))
        for channel, differences in zip(offsets, segments.diff(dim=1).double().cpu().numpy(), strict=True):
            if _is_banded(differences):
                channel[:, 0] = torch.from_numpy(_fit_offsets(differences))
    return convert_opponent(offsets, inverse=True)
