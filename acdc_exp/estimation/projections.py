"""From stored CT projections to sinograms of line integrals: the axis order, the flat field and missing samples."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.ndimage

from acdc_exp.core.errors import UserError
from acdc_exp.data.projections import Projections
from acdc_exp.estimation.detector import find_dead_bins
from acdc_exp.estimation.sinogram import estimate_air_level, is_transmission, measure_mass_variation
from acdc_exp.operators.ct.fbp import interpolate_missing

Axes = tuple[str, ...]
SINOGRAM_STACKS: list[Axes] = [("rows", "angles", "bins"), ("rows", "bins", "angles")]
PROJECTION_STACK: Axes = ("angles", "rows", "bins")  # TomoPy's order
MIN_VIEWS = 8  # a shorter axis is taken for angles only if no other can be
MIN_FLAT = 0.1  # of the median over its neighbours, below which a bin is dead


class Sinogram(NamedTuple):
    line_integrals: np.ndarray  # (views, bins), with air at 0 and missing samples interpolated
    is_valid: np.ndarray  # false for a missing sample
    counts: np.ndarray | None  # above the dark field, likewise interpolated


def _read_row(data: Projections, axes: Axes, index: int) -> np.ndarray:
    """One detector row as (views, bins), with NaN in dead bins."""
    plane = data.read_plane(axes.index("rows"), index)
    plane = plane if axes.index("angles") < axes.index("bins") else plane.T
    if not np.isfinite(plane).any():
        raise UserError(f"slice {index + 1} of the input holds only NaN or infinite values; remove it")
    return np.where(find_dead_bins(plane) | np.isinf(plane), np.float32("nan"), plane)


def _score_axes(data: Projections, axes: Axes) -> float:
    values = interpolate_missing(_read_row(data, axes, data.shape[axes.index("rows")] // 2))
    return measure_mass_variation(np.log(values.clip(1e-3 * values.max())) if is_transmission(values) else values)


def infer_axes(data: Projections, names: Sequence[str] | None, view_count: int | None, bin_count: int | None) -> Axes:
    """The order of angles, rows and bins: `names`, the file's, or else the one whose views all hold the same mass.

    `view_count` and `bin_count`, where known, rule out the orders that contradict them.
    """
    if names:
        configured = ("rows",) * (len(names) == 2 and data.shape[0] == 1) + tuple(names)
        if sorted(configured) != sorted(PROJECTION_STACK):
            raise UserError(f"task.axes=[{','.join(names)}] must name each of the input's axes once")
        candidates = [configured]
    else:
        candidates = [data.axes] if data.axes else SINOGRAM_STACKS + [PROJECTION_STACK] * (data.shape[0] > 1)
    sizes = {axes: (data.shape[axes.index("angles")], data.shape[axes.index("bins")]) for axes in candidates}
    shape = "×".join(map(str, data.shape[data.shape[0] == 1 :]))
    candidates = [
        axes
        for axes, (views, bins) in sizes.items()
        if min(views, bins) > 1 and view_count in (None, views) and bin_count in (None, bins)
    ]
    if not candidates:
        raise UserError(
            f"task.angles and task.bins call for {view_count or 'at least 2'} views of {bin_count or 'at least 2'} "
            f"bins, but the sinogram has {shape} values"
        )
    candidates = [axes for axes in candidates if min(sizes[axes]) >= MIN_VIEWS] or candidates
    if len(candidates) == 1:
        return candidates[0]
    scores = {axes: _score_axes(data, axes) for axes in candidates}
    best, second, *_ = sorted(candidates, key=scores.__getitem__)
    if PROJECTION_STACK in (best, second) and 2 * scores[best] > scores[second]:
        raise UserError(
            f"the axis order of {shape} values is ambiguous; set task.axes=[{','.join(best)}] or [{','.join(second)}]"
        )
    return best


def calibrate_projections(data: Projections) -> Callable[[int], Sinogram]:
    """A reader of `data`'s rows, whose `axes` must be set. Counts without a flat field take the air for it."""
    assert data.axes
    axes, rows, bins = data.axes, data.shape[data.axes.index("rows")], data.shape[data.axes.index("bins")]
    dark = np.broadcast_to(np.float32(0) if data.dark is None else data.dark, (rows, bins))
    if data.flat is not None:
        flat = data.flat - dark
    else:
        indices = sorted({rows // 2, rows // 4, 3 * rows // 4})  # one row may miss the object
        samples = [interpolate_missing(_read_row(data, axes, index) - dark[index]) for index in indices]
        levels = [estimate_air_level(values) for values in samples if is_transmission(values)]
        flat = np.full((rows, bins), levels[0], np.float32) if levels else None
        is_bright_outside = any(v.min() >= 0 and np.median(v[:, [0, -1]]) > 1.2 * v.mean() for v in samples)
        if flat is None and (data.dark is not None or is_bright_outside):
            raise UserError("the input holds counts, but no flat field and no air beside the object; set task.flats")

    def read(index: int) -> Sinogram:
        values, counts = _read_row(data, axes, index), None
        if flat is not None:
            neighbours = scipy.ndimage.median_filter(flat[index], 9, mode="mirror")
            is_valid = (values > dark[index]) & (flat[index] > MIN_FLAT * neighbours.clip(0))
            if not is_valid.any():
                raise UserError(
                    f"slice {index + 1} has no counts above the dark field; check task.flats and task.darks"
                )
            counts = np.where(is_valid, values - dark[index], np.float32("nan"))
            values, counts = np.log(flat[index] / counts), interpolate_missing(counts)
        filled = interpolate_missing(values)
        return Sinogram(filled - (estimate_air_level(filled) or 0), np.isfinite(values), counts)

    return read
