"""Finding the samples of a page that hold no measurement."""

import numpy as np

MAX_SAMPLES = 100_000


def _has_block(mask: np.ndarray) -> bool:
    return bool((mask[1:, 1:] & mask[1:, :-1] & mask[:-1, 1:] & mask[:-1, :-1]).any())


def find_missing(values: np.ndarray, no_data: float | None = None) -> np.ndarray:
    """A mask of NaN, infinities, the declared `no_data` value and undeclared ones, in values (H, W, C).

    An undeclared value, such as −9999, is further from all others than nearly all are from each other. A positive one
    must also fill a 2×2 block, or it is a hot pixel. Eight bits have no room for such a gap.
    """
    is_missing = ~np.isfinite(values)
    if no_data is not None:
        is_missing |= values == no_data
    if values.dtype.itemsize == 1 or is_missing.all():
        return is_missing
    valid = values[~is_missing] if is_missing.any() else values.ravel()
    for extreme in (valid.min(), valid.max()):
        if not (others := valid[valid != extreme]).size:
            break
        gap = max(float(others.min()) - float(extreme), float(extreme) - float(others.max()))
        low, high = np.percentile(others[:: -(-others.size // MAX_SAMPLES)], [0.1, 99.9])
        if 0 < high - low < gap and (extreme < 0 or _has_block(values == extreme)):
            is_missing |= values == extreme
            valid = others
    return is_missing
