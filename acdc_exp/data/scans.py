"""Cartesian k-space from .npy, BART and fastMRI files."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import scipy.fft

from acdc_exp.core.errors import UserError
from acdc_exp.data.datasets import Source, list_files
from acdc_exp.data.files.arrays import load_array
from acdc_exp.data.files.image_file import check_finite, translate_read_errors

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
KSPACE_SUFFIXES = {".npy", ".cfl", *HDF5_SUFFIXES}
MAX_COILS, MAX_SAMPLES = 128, 1 << 26  # of one slice
MAX_MISSING_FRACTION = 0.02  # of a fully sampled scan, in which a few samples may round to zero
Given = Path | np.ndarray


class Scan(NamedTuple):
    """Slices that are read one at a time. What `read` returns depends on the task that opened the scan."""

    slices: int
    read: Callable[[int], Any]


class KSpace(NamedTuple):
    samples: np.ndarray  # (coils, rows, columns)
    crop: tuple[slice, slice] | None = None  # of the image, to a fastMRI header's reconSpace


def get_input_name(source: Given) -> str:
    return source.name if isinstance(source, Path) else "the array"


def _map_bart(path: Path) -> np.ndarray:
    """As (slices, sets, coils, rows, columns). The file is column-major: three spatial axes, coils, sets, the rest."""
    header = path.with_suffix(".hdr")
    if not header.is_file():
        raise UserError(f"{path.name} needs {header.name} beside it")
    sizes = [*map(int, header.read_text("ascii", "replace").splitlines()[1].split()), 1, 1, 1]
    if len(plane := [size for size in sizes[:3] if size > 1]) != 2:
        raise UserError(f"{path.name} is {'×'.join(map(str, sizes[:3]))}; only 2-D slices are read, so split it")
    shape = math.prod(sizes[5:]), sizes[4], sizes[3], *plane[::-1]
    return np.memmap(path, np.complex64, "r", shape=shape).swapaxes(3, 4)


@contextmanager
def _open_array(source: Given) -> Iterator[tuple[Any, bytes | None]]:
    """The array, which is read on indexing, and its ISMRMRD header if it has one."""
    with translate_read_errors(name := get_input_name(source)):
        if isinstance(source, np.ndarray):
            yield source, None
        elif source.suffix.lower() not in HDF5_SUFFIXES:
            yield _map_bart(source) if source.suffix.lower() == ".cfl" else load_array(source), None
        else:
            import h5py

            with h5py.File(source) as file:
                if "kspace" not in file:
                    raise UserError(f"{name} has no `kspace`, as fastMRI's files do")
                yield file["kspace"], file["ismrmrd_header"][()] if "ismrmrd_header" in file else None


def _find_crop(header: bytes, shape: tuple[int, ...]) -> tuple[slice, slice]:
    """The centre of an image of `shape`, at most as large as the header's reconSpace, whose x counts rows."""
    root, slices = ElementTree.fromstring(header), []
    for axis, length in zip("xy", shape, strict=True):
        size = min(
            int(root.findtext(f"{{*}}encoding/{{*}}reconSpace/{{*}}matrixSize/{{*}}{axis}") or 0) or length, length
        )
        slices.append(slice((length - size) // 2, (length + size) // 2))
    return slices[0], slices[1]


def open_kspace(source: Given, has_sets: bool = False) -> Scan:
    """Each slice is a `KSpace`. For coil maps set `has_sets`, and its samples are (sets, coils, rows, columns)."""
    name = get_input_name(source)
    with _open_array(source) as (array, header):
        shape, dtype = array.shape, array.dtype
        if dtype.kind != "c" or not 2 <= len(shape) <= 5 or not math.prod(shape):
            raise UserError(f"{name} holds {dtype} of shape {shape}; k-space is complex (coils, rows, columns)")
        crop = None if header is None else _find_crop(header, shape[-2:])
    is_hdf5 = isinstance(source, Path) and source.suffix.lower() in HDF5_SUFFIXES
    outer = shape[:1] if (is_hdf5 and len(shape) == 3) or (has_sets and len(shape) == 5) else shape[:-3]
    if math.prod(shape[len(outer) :]) > MAX_SAMPLES:
        raise UserError(f"a slice of {name} is over the limit of {MAX_SAMPLES:,} samples; compress its coils")

    def read(index: int) -> KSpace:
        with _open_array(source) as (array, _):
            values = np.array(array[np.unravel_index(index, outer) if outer else ()], np.complex64, ndmin=3 + has_sets)
        if crop is None and values.shape[-1] < min(*values.shape[-3:-1], 65):  # coils last, as MATLAB has them
            values = np.moveaxis(values, -1, -3)
        if values.shape[-3] > MAX_COILS:
            raise UserError(f"{name} has shape {shape}, which is over the limit of {MAX_COILS} coils")
        return KSpace(np.ascontiguousarray(check_finite(values, name)), crop)

    return Scan(math.prod(outer), read)


def root_sum_of_squares(kspace: np.ndarray) -> np.ndarray:
    """The magnitude image (rows, columns) of centred k-space (coils, rows, columns)."""
    return np.linalg.norm(scipy.fft.fftshift(scipy.fft.ifft2(kspace, norm="ortho"), (1, 2)), axis=0)


def _check_fully_sampled(samples: np.ndarray, name: str) -> None:
    """Zeros at the border are padding; zeros between two samples of a row or a column are missing samples."""
    is_sampled = samples.any(0)
    is_interior = np.zeros_like(is_sampled)
    for axis in (0, 1):
        count = is_sampled.cumsum(axis)
        is_interior |= (count > 0) & (count < is_sampled.sum(axis, keepdims=True))
    if (missing := (is_interior & ~is_sampled).mean()) > MAX_MISSING_FRACTION:
        raise UserError(
            f"{name} is undersampled ({missing:.0%} is missing), so it has no ground truth; use mode=restore task=mri"
        )


def _list_slices(file: Path) -> list[Source]:
    scan = open_kspace(file)

    def compute_image(data: KSpace) -> np.ndarray:
        return root_sum_of_squares(data.samples)[data.crop or ...]

    @cache
    def compute_volume_peak() -> float:
        return max(float(compute_image(scan.read(index)).max()) for index in range(scan.slices))

    def read_normalised(index: int) -> Any:
        data = scan.read(index)
        _check_fully_sampled(data.samples, file.name)
        peak = compute_volume_peak() if data.crop else float(compute_image(data).max())
        return data._replace(samples=data.samples / max(peak, 1e-30))

    def read_truth(index: int) -> np.ndarray:
        return (65535 * compute_image(read_normalised(index)).clip(max=1)).round().astype(np.uint16)[..., None]

    names = [f"{file.stem}_{k + 1:03}{file.suffix}" for k in range(scan.slices)] if scan.slices > 1 else [file.name]
    return [Source(name, partial(read_truth, k), scan=partial(read_normalised, k)) for k, name in enumerate(names)]


def kspace(path: Path | None) -> Sequence[Source]:
    """dataset=kspace: fully sampled slices, whose ground truth is their root sum of squares.

    A slice is scaled to a peak of 1; in a fastMRI file, whose data range is the volume's, the volume is.
    """
    files = list_files(path, lambda file: file.suffix.lower() in KSPACE_SUFFIXES)[0]
    return [source for file in files for source in _list_slices(file)]
