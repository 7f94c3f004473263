"""CT projection data from arrays, TIFF and Data Exchange files, read one plane at a time."""

from collections.abc import Callable
from functools import lru_cache, reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from acdc_exp.core.errors import UserError
from acdc_exp.data.files import TIFF_SUFFIXES, open_image_file
from acdc_exp.data.files.arrays import load_array
from acdc_exp.data.files.image_file import translate_read_errors
from acdc_exp.data.scans import HDF5_SUFFIXES, Given, get_input_name

PROJECTION_SUFFIXES = {".npy", *TIFF_SUFFIXES, *HDF5_SUFFIXES}
ROWS_PER_READ = 16  # of a TIFF stack of projections, where each read decodes every page
AXIS_NAMES = {"y": "rows", "x": "bins"}  # Data Exchange's; any other axis counts angles or frames


class Projections(NamedTuple):
    """A 3-D array; a single sinogram has a first axis of length 1."""

    shape: tuple[int, ...]
    read_plane: Callable[[int, int], np.ndarray]  # at an axis and an index along it
    axes: tuple[str, ...] | None = None  # a permutation of angles, rows and bins, if the file states it
    angles: np.ndarray | None = None  # in degrees
    flat: np.ndarray | None = None  # (rows, bins), or a scalar
    dark: np.ndarray | None = None


def convert_to_degrees(angles: np.ndarray) -> np.ndarray:
    """More than three angles that span at most 2π are in radians."""
    return np.degrees(angles) if angles.size > 3 and np.ptp(angles) <= 2 * np.pi + 1e-3 else angles


def _take_plane(array: Any, axis: int, index: int) -> np.ndarray:
    return np.array(array[(slice(None),) * axis + (index,)], np.float32)


def _read_axes(dataset: Any) -> tuple[str, ...]:
    text = dataset.attrs.get("axes", "theta:y:x")
    names = (text.decode() if isinstance(text, bytes) else text).split(":")
    axes = tuple(AXIS_NAMES.get(name.strip(), "angles") for name in names)
    if dataset.ndim != 3 or sorted(axes) != ["angles", "bins", "rows"]:
        raise ValueError(
            f"{dataset.name} has shape {dataset.shape} and axes {':'.join(names)}; expected theta, y and x"
        )
    return axes


def _read_reference_field(file: Any, key: str, kind: str) -> np.ndarray | None:
    """The mean frame of exchange/`key`. If it is absent or an all-zero placeholder, the acquisition's scalar value."""
    if (dataset := file.get(f"exchange/{key}")) is not None and dataset.size:
        axes = _read_axes(dataset)
        count = dataset.shape[axis := axes.index("angles")]
        mean = reduce(np.add, (_take_plane(dataset, axis, index) for index in range(count))) / count
        if mean.any():
            return mean if axes.index("rows") < axes.index("bins") else mean.T
    value = file.get(f"process/acquisition/{kind}_fields/{kind}_field_value")
    return np.asarray(value, np.float32).reshape(()) if value is not None and np.any(value) else None


def _open_data_exchange(path: Path) -> Projections:
    import h5py

    def read_plane(axis: int, index: int) -> np.ndarray:
        with translate_read_errors(path.name), h5py.File(path) as file:
            return _take_plane(file["exchange/data"], axis, index)

    with translate_read_errors(path.name), h5py.File(path) as file:
        if "exchange/data" not in file:
            raise UserError(f"{path.name} has no exchange/data, as a Data Exchange file does")
        data, angles = file["exchange/data"], None
        if (theta := file.get("exchange/theta")) is not None:
            angles, units = np.asarray(theta, float), str(theta.attrs.get("units", "")).lower()
            angles = np.degrees(angles) if "rad" in units else convert_to_degrees(angles)
        flat, dark = _read_reference_field(file, "data_white", "flat"), _read_reference_field(file, "data_dark", "dark")
        return Projections(data.shape, read_plane, _read_axes(data), angles, flat, dark)


def _open_tiff(path: Path) -> Projections:
    @lru_cache(maxsize=1)
    def read_rows(start: int) -> np.ndarray:
        with open_image_file(path) as stored, translate_read_errors(path.name):
            pages = map(stored.series[0].read, range(shape[0]))
            return np.stack([page[start : start + ROWS_PER_READ, :, 0].astype(np.float32) for page in pages])

    def read_plane(axis: int, index: int) -> np.ndarray:
        if axis == 1:
            return read_rows(index - index % ROWS_PER_READ)[:, index % ROWS_PER_READ].copy()
        with open_image_file(path) as stored, translate_read_errors(path.name):
            if axis == 0:
                return stored.series[0].read(index)[..., 0].astype(np.float32)
            return np.stack([np.float32(stored.series[0].read(page)[:, index, 0]) for page in range(shape[0])])

    with open_image_file(path) as stored:
        shape = (stored.series[0].count, *read_plane(0, 0).shape)
    return Projections(shape, read_plane)


def open_projections(source: Given) -> Projections:
    """Open a file or an array of up to three axes. Planes are float32, and may hold non-finite values."""
    if isinstance(source, Path) and source.suffix.lower() != ".npy":
        return (_open_data_exchange if source.suffix.lower() in HDF5_SUFFIXES else _open_tiff)(source)

    def map_array() -> np.ndarray:
        array = load_array(source) if isinstance(source, Path) else source
        if array.dtype.kind not in "uif" or array.ndim > 3 or not array.size:
            name = get_input_name(source)
            raise UserError(f"{name} holds {array.dtype} of shape {array.shape}; a sinogram is real (angles, bins)")
        return array[(None,) * (3 - array.ndim)]

    return Projections(map_array().shape, lambda axis, index: _take_plane(map_array(), axis, index))


def average_frames(source: Given, key: str, rows: int, bins: int) -> np.ndarray:
    """The mean of flat or dark fields (frames, rows, bins), as (rows, bins) or a scalar. Unit axes may be omitted."""
    frames = open_projections(source)
    mean = reduce(np.add, (frames.read_plane(0, index) for index in range(frames.shape[0]))) / frames.shape[0]
    mean = mean.mean(0, keepdims=True) if rows == 1 else mean
    if mean.size > 1 and mean.shape != (rows, bins):
        raise UserError(f"{key} has shape {frames.shape}, but the detector has {rows} rows of {bins} bins")
    return mean
