"""Photon noise from the line that relates an image's local variance to its local mean (Foi et al. 2008).

Texture does not follow such a line, so a good fit is evidence of noise where a single block would be ambiguous.
"""

from collections.abc import Sequence

import numpy as np
import scipy.fft
import scipy.optimize
import scipy.stats
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from acdc_exp.likelihoods import PoissonGaussian

BLOCK_SIZE, MAX_BLOCKS = 8, 8000
FREQUENCY_INDEX = np.add.outer(np.arange(BLOCK_SIZE), np.arange(BLOCK_SIZE))
# White noise has equal power in both bands. Blocks are selected by one and measured in the other, which avoids bias.
IS_MIDDLE, IS_HIGH = (FREQUENCY_INDEX >= 3) & (FREQUENCY_INDEX < 8), FREQUENCY_INDEX >= 8
MAX_MIDDLE_RATIO = 1.3  # of a block's power at middle frequencies to the line, for the block to count as flat
MIN_FLAT_FRACTION, MIN_FLAT_COUNT = 0.04, 50
MIN_VARIANCE_RATIO = 2.5  # between bright and dark flat blocks
MAX_DISPERSION = 0.4  # of the flat blocks about the line; sampling alone gives 0.27
ITERATIONS = 8


def _measure_blocks(image: Tensor, known: Tensor | None, max_count: int) -> np.ndarray:
    """The mean, middle power and high power of the blocks that are known, in range and not constant: (3, count)."""
    plane = (image[0] if known is None else image[0].where(known, np.nan)).cpu().numpy()
    stride = max(int((plane.size / max_count) ** 0.5), BLOCK_SIZE // 2)
    blocks = sliding_window_view(plane, (BLOCK_SIZE, BLOCK_SIZE))[::stride, ::stride].reshape(
        -1, BLOCK_SIZE, BLOCK_SIZE
    )
    blocks = blocks[(blocks < 1).all((1, 2)) & (np.ptp(blocks, axis=(1, 2)) > 0)].astype(float)
    powers = scipy.fft.dctn(blocks, axes=(1, 2), norm="ortho") ** 2
    return np.stack([blocks.mean((1, 2)), powers[:, IS_MIDDLE].mean(1), powers[:, IS_HIGH].mean(1)])


def estimate_photon_noise(images: Sequence[Tensor], known: Sequence[Tensor | None]) -> PoissonGaussian | None:
    """For greyscale images (1, H, W); None unless their flat blocks show white noise that grows with intensity."""
    if len(images[0]) != 1 or min(min(image.shape[1:]) for image in images) < BLOCK_SIZE:
        return None
    means, middle, high = np.hstack(
        [_measure_blocks(*pair, MAX_BLOCKS // len(images)) for pair in zip(images, known, strict=True)]
    )
    if len(means) < MIN_FLAT_COUNT:
        return None
    black = means.min()
    design, is_flat = np.stack([np.ones_like(means), means - black], 1), middle < 2 * high
    variances = np.full_like(means, np.median(high))
    for _ in range(ITERATIONS):
        if is_flat.sum() < max(MIN_FLAT_COUNT, MIN_FLAT_FRACTION * len(means)):
            return None
        (floor, slope), _ = scipy.optimize.nnls((design / variances[:, None])[is_flat], (high / variances)[is_flat])
        variances = np.maximum(design @ (floor, slope), 0.02 * high[is_flat].mean())
        is_flat = middle < MAX_MIDDLE_RATIO * variances
    dark, bright = np.percentile(variances[is_flat], [2, 98]) if is_flat.any() else (1, 0)
    ratios = (high / variances)[is_flat]
    if bright < MIN_VARIANCE_RATIO * dark or scipy.stats.median_abs_deviation(ratios, scale="normal") > MAX_DISPERSION:
        return None
    return PoissonGaussian(float(floor) ** 0.5, photons=2 / float(slope), black=float(black))
