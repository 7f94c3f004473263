"""The strength of JPEG compression from decoded pixels, so that it is found after cropping or resaving as PNG too.

On the block grid, each DCT coefficient of luma lies on a lattice whose period is its quantisation step.
"""

from itertools import product

import numpy as np
import scipy.fft
from torch import Tensor

from acdc_exp.core.spectra import LUMA
from acdc_exp.data.jpeg import get_luma_table
from acdc_exp.likelihoods.jpeg import LOW_FREQUENCIES, JpegNoise, convert_steps_to_std

BLOCK_SIZE = 8
GRID_BLOCK_COUNT, LATTICE_BLOCK_COUNT = 400, 2000  # at most, to find the grid and the steps
CANDIDATE_STEPS = np.arange(3, 256)  # rounding to 8 bits hides smaller ones
ROUNDING_STD, ZERO_THRESHOLD = 0.6, 2.0  # of a coefficient, in 8-bit pixel values
OUTLIER_FRACTION = 0.1
MIN_LOG_LIKELIHOOD_RATIO = 12  # of a lattice against a smooth density
CANDIDATE_QUALITIES = range(3, 96)
MIN_EDGE_CONTRAST = 0.25  # of a recompressed block; the error of a nearly flat one varies with the DC step alone
MAX_ERROR_RATIO = 0.7  # of recompression at one quality, to the largest at both lower and higher ones


def _sample_blocks(image: np.ndarray, offset: tuple[int, ...], max_count: int) -> np.ndarray:
    """(C, count, 8, 8), spread over an image (C, H, W). Their number does not depend on `offset`."""
    windows = np.lib.stride_tricks.sliding_window_view(image, (BLOCK_SIZE, BLOCK_SIZE), (1, 2))
    shape = np.array(windows.shape[1:3]) // BLOCK_SIZE
    rows, columns = np.unravel_index(np.unique(np.linspace(0, shape.prod() - 1, max_count).astype(int)), shape)
    return windows[:, offset[0] + BLOCK_SIZE * rows, offset[1] + BLOCK_SIZE * columns]


def _transform_luma(blocks: np.ndarray) -> np.ndarray:
    """JPEG's DCT coefficients of luma (count, 8, 8), from blocks in [-1, 1]."""
    luma = np.tensordot(LUMA, blocks, 1) if len(blocks) == 3 else blocks[0]
    return scipy.fft.dctn(127.5 * luma - 0.5, axes=(1, 2), norm="ortho")


def _estimate_step(coefficients: np.ndarray) -> float:
    """The maximum-likelihood lattice period of one frequency's coefficients, or NaN if none is significant."""
    magnitudes = np.unique(np.abs(coefficients).round(3))  # a repeated block is no further evidence
    magnitudes = magnitudes[magnitudes > ZERO_THRESHOLD, None]
    residuals = magnitudes - CANDIDATE_STEPS * np.maximum((magnitudes / CANDIDATE_STEPS).round(), 1)
    density = np.exp(-((residuals / ROUNDING_STD) ** 2) / 2) / (ROUNDING_STD * np.sqrt(2 * np.pi))
    log_ratios = np.log((1 - OUTLIER_FRACTION) * CANDIDATE_STEPS * density + OUTLIER_FRACTION).sum(0)
    return float(CANDIDATE_STEPS[log_ratios.argmax()]) if log_ratios.max() > MIN_LOG_LIKELIHOOD_RATIO else np.nan


def _find_lattice_steps(coefficients: np.ndarray) -> np.ndarray | None:
    """For any quantisation table, from unclipped blocks."""
    steps = np.array([_estimate_step(row) for row in coefficients[:, *LOW_FREQUENCIES].T])
    steps = steps[np.isfinite(steps)]
    if len(steps) < 3 or steps.max() > 3 * steps.min():  # neighbouring entries of a table are alike
        return None
    # Pixel art has lattices at some frequencies too, but no dead zone around zero at the others.
    magnitudes = np.abs(coefficients.reshape(-1, BLOCK_SIZE**2)[:, 1:])
    return steps if np.quantile(magnitudes[magnitudes > ZERO_THRESHOLD], 0.2) > steps.min() / 2 else None


def _find_recompression_steps(coefficients: np.ndarray) -> np.ndarray | None:
    """For libjpeg's tables, from clipped blocks: recompression changes least at the same quality (Farid 2009)."""
    tables = np.stack([get_luma_table(quality) for quality in CANDIDATE_QUALITIES]).astype(np.float32)[:, None]
    original = scipy.fft.idctn(coefficients, axes=(-2, -1), norm="ortho")
    decoded = scipy.fft.idctn((coefficients / tables).round() * tables, axes=(-2, -1), norm="ortho")
    errors = np.abs(decoded.clip(-128, 127) - original).mean((1, 2, 3)) + 0.1
    ratios = errors / np.minimum(np.maximum.accumulate(errors), np.maximum.accumulate(errors[::-1])[::-1])
    return tables[ratios.argmin(), 0][LOW_FREQUENCIES] if ratios.min() < MAX_ERROR_RATIO else None


def estimate_jpeg_noise(image: Tensor) -> JpegNoise | None:
    """From an image (1 or 3, H, W) in [-1, 1]; None unless it shows JPEG quantisation."""
    pixels = image.cpu().numpy()
    if len(pixels) not in (1, 3) or min(pixels.shape[1:]) < 2 * BLOCK_SIZE:
        return None

    def measure_density(offset: tuple[int, ...]) -> float:
        return np.log1p(np.abs(_transform_luma(_sample_blocks(pixels, offset, GRID_BLOCK_COUNT)))).sum()

    offset = min(product(range(BLOCK_SIZE), repeat=2), key=measure_density)  # on the grid, most coefficients are 0
    blocks = _sample_blocks(pixels, offset, LATTICE_BLOCK_COUNT)
    blocks = blocks[:, (np.ptp(blocks, axis=(2, 3)) > 0).any(0)]  # a flat block tells nothing of the AC steps
    if not blocks.size:
        return None
    coefficients, is_clipped = _transform_luma(blocks), (np.abs(blocks) >= 1).any((0, 2, 3))
    steps = _find_lattice_steps(coefficients[~is_clipped])
    if steps is None and is_clipped.mean() > 0.5:  # such as text on white
        edges = coefficients[np.ptp(blocks, axis=(2, 3)).max(0) > MIN_EDGE_CONTRAST]
        steps = _find_recompression_steps(edges[:: -(-len(edges) // GRID_BLOCK_COUNT)]) if len(edges) else None
    return None if steps is None else JpegNoise(convert_steps_to_std(steps))
