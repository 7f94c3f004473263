"""Finding which of a file's values stand for black and white."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

BIT_DEPTHS = (8, 10, 12, 14, 16)
FLOAT_RANGES = ((0, 1), (-1, 1), (0, 255))
HEADROOM = 0.15  # of the span, at each end of a range taken from the data: restoring sharpens the extremes
MAX_SAMPLES = 1_000_000
# The prior resolves a span of about this many noise stds. Sparse sources that are far brighter stay above the range.
RESOLVED_SPAN, BULK_PERCENTILE, MIN_EXCESS_RATIO = 100, 90, 3


class Extent(NamedTuple):
    low: float
    high: float
    bulk_high: float  # the percentile `BULK_PERCENTILE`
    noise_std: float  # a rough estimate


def _reduce_over_blocks(reduce: np.ufunc, page: np.ndarray) -> np.ndarray:
    rows = reduce(page[1:], page[:-1])
    return reduce(rows[:, 1:], rows[:, :-1])


def measure_extent(pages: Iterable[np.ndarray]) -> Extent:
    """Of finite pages (H, W, C). A value counts if a 2×2 block reaches it, or one pair of neighbours in 1000."""
    extents = list[tuple[float, ...]]()
    for page in pages:
        sample = page[:: -(-page.size // MAX_SAMPLES)].astype(np.float64)
        left, right = (sample[:, :-1], sample[:, 1:]) if page.shape[1] > 1 else (sample, sample)
        low, high = sample.min(), sample.max()
        if sample.size > 2000:
            low, high = np.percentile(np.maximum(left, right), 0.1), np.percentile(np.minimum(left, right), 99.9)
        if min(page.shape[:2]) > 1:
            low = min(low, _reduce_over_blocks(np.maximum, page).min())
            high = max(high, _reduce_over_blocks(np.minimum, page).max())
        extents.append((low, high, np.percentile(sample, BULK_PERCENTILE), np.median(np.abs(left - right))))
    lows, highs, bulk_highs, noise_stds = np.array(extents or [(0, 0, 0, 0)], np.float64).T
    return Extent(lows.min(), highs.max(), bulk_highs.max(), noise_stds.mean())


def exclude_bright_sources(extent: Extent) -> Extent | None:
    """The extent of the background, if sparse sources such as stars exceed it by far."""
    span = max(RESOLVED_SPAN * extent.noise_std, 2 * (extent.bulk_high - extent.low))
    is_sparse = extent.noise_std > 0 and extent.high - extent.low > MIN_EXCESS_RATIO * span
    return extent._replace(high=extent.low + span) if is_sparse else None


def find_customary_range(
    extent: Extent, dtype: np.dtype, bits: int | None, min_fraction: float
) -> tuple[float, float] | None:
    """The first customary range of `dtype` that holds the values, and of which they span `min_fraction`."""
    low, high, _, noise_std = extent
    if dtype.kind == "f":
        ranges, slack = list(FLOAT_RANGES), min(3.5 * noise_std, 0.3 * (high - low))
    else:
        depths = [bits] if bits else [bits for bits in BIT_DEPTHS if bits < 8 * dtype.itemsize + (dtype.kind == "u")]
        ranges, slack = [(0, 2**depth - 1) for depth in depths], 0
    for black, white in ranges:
        if black - slack <= low and high <= white + slack and not 0 < high - low < min_fraction * (white - black):
            return black, white
    return None


def add_headroom(extent: Extent) -> tuple[float, float]:
    headroom = HEADROOM * (extent.high - extent.low) or abs(extent.high) or 1
    return extent.low - headroom, extent.high + headroom
