"""Arrays: in memory, in .npy files, and by name in .npz and .mat files."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np

from acdc_exp.core.errors import UserError
from acdc_exp.data.files.image_file import (
    MAX_FILE_PIXELS,
    ImageFile,
    Pages,
    Series,
    check_size,
    peek_first_page,
    translate_read_errors,
)

MAX_SAMPLES = 16  # a last axis up to this length holds channels, whatever the other axes are
MAX_ASPECT_RATIO = 2  # of a typical image
MIN_OPAQUE_RATIO = 3  # of opaque to semi-transparent pixels, in a channel that is detected as alpha
ChannelAxis = int | Literal["auto"] | None  # None: greyscale, as in scikit-image


def _has_many_bands(height: int, width: int, bands: int) -> bool:
    """Whether H×W×C is a more plausible reading of these three axes than a stack of N×H×W."""
    as_image, as_stack = (max(pair) / min(pair) for pair in ((height, width), (width, bands)))
    is_distinct = bands < min(height, width) or height == width or as_stack > MAX_ASPECT_RATIO
    return as_image <= MAX_ASPECT_RATIO and as_image < as_stack and is_distinct


def _detect_channel_axis(shape: tuple[int, ...]) -> int | None:
    """H×W, H×W×C or 3×H×W, after any number of axes that count pages."""
    if len(shape) < 3:
        return None
    first, middle, last = shape[-3:]
    if first in (1, 3):
        return -1 if last == 3 or last == first else -3 if first == 3 else None
    return -1 if last <= MAX_SAMPLES or _has_many_bands(first, middle, last) else None


def _resolve_channel_axis(channel_axis: ChannelAxis, shape: tuple[int, ...], name: str) -> int | None:
    """As a negative index."""
    if channel_axis == "auto":
        return _detect_channel_axis(shape)
    if channel_axis is None:
        return None
    if len(shape) < 3 or not -len(shape) <= channel_axis < len(shape):
        raise UserError(f"channel_axis={channel_axis} does not fit {name}, whose shape is {shape}")
    return channel_axis % len(shape) - len(shape)


def _has_alpha(page: np.ndarray, alpha: bool | None, name: str) -> bool:
    """Unless `alpha` states it, a second or fourth channel is alpha if it is nearly a binary mask."""
    last, opaque = page[..., -1], np.iinfo(page.dtype).max if page.dtype.kind == "u" else 1
    is_valid = page.shape[2] > 1 and page.dtype.kind in "uf" and bool(0 <= last.min() <= last.max() <= opaque)
    if alpha and not is_valid:
        raise UserError(
            f"alpha=True needs a last channel of unsigned integers, or of floats in [0, 1]; "
            f"{name} has {page.shape[2]} channels of {page.dtype}"
        )
    if alpha is not None:
        return alpha
    if not is_valid or page.shape[2] not in (2, 4):
        return False
    return bool((last == opaque).sum() > MIN_OPAQUE_RATIO * ((last > 0) & (last < opaque)).sum())


def wrap_array(
    load: Callable[[], np.ndarray], name: str, channel_axis: ChannelAxis = "auto", alpha: bool | None = None
) -> ImageFile:
    """The array that `load` returns, as an image file with this `name`.

    Of the axes other than `channel_axis`, the last two are rows and columns, and the rest index pages.
    `alpha` says whether the last channel is alpha; None detects it.
    """
    shape = load().shape
    if len(shape) < 2 or not math.prod(shape):
        raise UserError(f"{name} has shape {shape}; an image is H×W, H×W×C or C×H×W")
    axis = _resolve_channel_axis(channel_axis, shape, name)
    if axis is not None and axis < -3:
        raise UserError(
            f"channel_axis={channel_axis} must be one of the last three axes of {name}, whose shape is {shape}; "
            "move it with numpy.moveaxis"
        )
    outer = shape[: -3 if axis else -2]
    check_size(name, *(np.delete(shape, axis).tolist() if axis else shape)[-2:])

    def read_page(index: int) -> np.ndarray:
        page = np.array(load()[np.unravel_index(index, outer) if outer else ()])
        return np.moveaxis(page, axis, -1) if axis else page[..., None]

    def write_file(file: BinaryIO, all_pages: Sequence[Pages], factor: int) -> None:
        first, pages = peek_first_page(all_pages[0])
        header = {"descr": first.dtype.str, "fortran_order": False, "shape": series.get_stored_shape(first)}
        np.lib.format.write_array_header_1_0(file, header)
        for page in pages:
            file.write(series.to_stored_layout(page).tobytes())

    has_alpha, samples = _has_alpha(read_page(0), alpha, name), shape[axis] if axis else 1
    is_colour = samples - has_alpha == 3 or (samples == 4 and load().dtype == np.uint8)  # RGB and one more band
    alpha_index = samples - 1 if has_alpha else None
    series = Series(name, math.prod(outer), read_page, is_colour, alpha_index, outer=outer, sample_axis=axis)
    return ImageFile([series], ".npy", write_file)


def _flatten_variable(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the name and value of each numeric or sparse array in nested structures and cell arrays."""
    if not isinstance(value, np.ndarray):
        yield from [(name, value)] if hasattr(value, "toarray") else []
    elif value.dtype.names:
        for field in value.dtype.names:
            yield from _flatten_variable(f"{name}.{field}", value[field])
    elif value.dtype == object:
        for number, cell in enumerate(value.ravel("F"), 1):
            yield from _flatten_variable(name if value.size == 1 else f"{name}_{number}", cell)
    elif value.dtype.kind in "buifc" and value.size > 1:
        yield name, value


def _read_hdf5_node(root: Any, node: Any) -> Any:
    """MATLAB 7.3 stores arrays transposed, cells as references, and structures as groups."""
    if hasattr(node, "keys"):
        fields = np.empty((), [(key, object) for key in node])
        for key in node:
            fields[key][()] = _read_hdf5_node(root, node[key])
        return fields
    if node.size > 3 * MAX_FILE_PIXELS or node.attrs.get("MATLAB_class") == b"char" or node.attrs.get("MATLAB_empty"):
        return None
    values = np.asarray(node).T
    dereference = np.frompyfunc(lambda cell: _read_hdf5_node(root, root[cell]), 1, 1)
    return dereference(values) if values.dtype == object else values


def _read_variables(path: Path) -> dict[str, Any]:
    if path.suffix.lower() == ".npz":
        with np.load(path) as archive:
            variables = dict(archive)
    else:
        import h5py
        import scipy.io

        if h5py.is_hdf5(path):
            with h5py.File(path) as root:
                variables = {key: _read_hdf5_node(root, root[key]) for key in root if not key.startswith("#")}
        else:
            variables = scipy.io.loadmat(path)
    return dict(pair for name, value in variables.items() for pair in _flatten_variable(name, value))


def load_array(path: Path, pick: str | int | None = None, hint: str = "save one alone") -> np.ndarray:
    """Memory-map a .npy file, or read the array of a .npz or .mat file that `pick` names or indexes from 1.

    `hint` ends the error message if there are several arrays and `pick` selects none.
    """
    with translate_read_errors(path.name):
        if path.suffix.lower() == ".npy":
            return np.load(path, mmap_mode="r")
        variables = _read_variables(path)
        names = {str(index): name for index, name in enumerate(variables, 1)} | {name: name for name in variables}
        if name := names.get("1" if pick is None and len(variables) == 1 else str(pick)):
            return variables[name].toarray() if hasattr(variables[name], "toarray") else variables[name]
    if not variables:
        raise UserError(f"{path.name} holds no array of numbers")
    raise UserError(f"{path.name} holds {', '.join(list(variables)[:20])}; {hint}")


@contextmanager
def open_array(path: Path, channel_axis: ChannelAxis = "auto", alpha: bool | None = None) -> Iterator[ImageFile]:
    array = load_array(path)
    # A fresh map for each page, or the pages that have been read would stay in memory.
    load = partial(load_array, path) if isinstance(array, np.memmap) else lambda: array
    yield wrap_array(load, path.name, channel_axis, alpha)
