"""The interface of every file format: series of pages to read, and a writer for their restored versions."""

import gzip
import importlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from acdc_exp.core.errors import Unreadable, UserError, get_first_line
from acdc_exp.data.files.exif import TRANSPOSING_ORIENTATIONS

MAX_FILE_PIXELS = 80_000_000  # of one page
MAX_PAGES = 100_000
MICROMETRES_PER_UNIT = {"pm": 1e-6, "Å": 1e-4, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6, "meter": 1e6, "inch": 25400}
Pages = Iterator[np.ndarray]
VoxelSize = tuple[float, float, float]


@dataclass(frozen=True)
class Series:
    """Pages of one shape and dtype, read one at a time as upright arrays (H, W, samples) in the file's units."""

    name: str
    count: int
    read: Callable[[int], np.ndarray]
    is_colour: bool  # whether the first three samples are RGB; every other sample is a greyscale image
    alpha: int | None = None  # the index of the alpha sample
    is_premultiplied: bool = False
    is_inverted: bool = False  # 0 is white
    is_cmyk: bool = False
    bits: int | None = None  # the declared bit depth, if below that of the dtype
    channel: Callable[[int], int] = lambda page: 0  # a page's microscope channel; each has its own range and noise
    outer: tuple[int, ...] | None = None  # the shape of the axes that index pages; None: (count,), or () for one page
    sample_axis: int | None = -1  # in the stored array; None: there is one sample and no such axis
    voxel_size: VoxelSize | None = None  # (z, y, x) in micrometres, or as stored if the unit is unknown
    no_data: float | None = None  # the declared value of missing samples, in the units of the pages

    def __post_init__(self) -> None:
        check_page_count(self.name, self.count)

    def to_stored_layout(self, page: np.ndarray) -> np.ndarray:
        return page[..., 0] if self.sample_axis is None else np.moveaxis(page, -1, self.sample_axis)

    def get_stored_shape(self, page: np.ndarray) -> tuple[int, ...]:
        """The shape of the whole series, if each page has the shape of `page`."""
        outer = (self.count,) * (self.count > 1) if self.outer is None else self.outer
        return (*outer, *self.to_stored_layout(page).shape)

    def array(self, pages: Sequence[np.ndarray]) -> np.ndarray:
        """Stack `count` pages (H, W, samples) into one array with the file's axes."""
        return np.stack(list(map(self.to_stored_layout, pages))).reshape(self.get_stored_shape(pages[0]))

    def page(self, index: int) -> np.ndarray:
        """The page (H, W, samples) in native byte order. NaN, infinities and `no_data` are left as they are."""
        with translate_read_errors(self.name):
            page = self.read(index)
        if page.dtype.kind not in "buif" or not page.size:
            content = page.dtype if page.size else "no pixels"
            raise UserError(f"{self.name} holds {content}; an image needs real numbers")
        return page.astype(page.dtype.newbyteorder("="), copy=False)


class ImageFile(NamedTuple):
    series: Sequence[Series]
    suffix: str  # the extension of the output file
    write: Callable[[BinaryIO, Sequence[Pages], int], Any]  # (output file, each series' new pages, upscaling factor)


def convert_voxel_size(sizes: Sequence[Any], units: Sequence[Any]) -> VoxelSize | None:
    """Header values (z, y, x) and their units' names, to micrometres. None unless all are positive numbers."""
    try:
        z, y, x = (abs(float(s)) * MICROMETRES_PER_UNIT.get(u, 1) for s, u in zip(sizes, units, strict=True))
    except (TypeError, ValueError):
        return None
    return (z, y, x) if 0 < z * y * x < np.inf else None


def check_finite(values: np.ndarray, name: object) -> np.ndarray:
    """Return `values`, or raise a UserError about `name` if any is NaN or infinite."""
    if values.dtype.kind in "fc" and not np.isfinite(values).all():
        raise UserError(f"{name} holds NaN or infinite values; replace them")
    return values


def check_size(name: str, height: int, width: int) -> None:
    if height * width > MAX_FILE_PIXELS:
        raise UserError(f"{name} is over the limit of {MAX_FILE_PIXELS:,} pixels; crop or shrink it")


def check_page_count(name: str, page_count: int) -> None:
    if page_count > MAX_PAGES:
        raise UserError(f"{name} is over the limit of {MAX_PAGES:,} pages; split it")


def require_extra(extra: str, module: str, path: Path) -> Any:
    """Import `module`, which the package's `extra` installs, to read `path`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise Unreadable(f"reading {path.name} needs the `{extra}` extra; install acdc_exp[{extra}]") from error


@contextmanager
def translate_read_errors(name: object) -> Iterator[None]:
    """ZeroGenerator a decoder's warnings, and report its exceptions as `Unreadable` with the file's `name`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except UserError:
        raise
    except Exception as error:  # a damaged file can make a decoder raise anything
        raise Unreadable(f"cannot read {name}: {getattr(error, 'strerror', None) or get_first_line(error)}") from error


def wrap_gzip(file: BinaryIO, path: Path) -> AbstractContextManager[Any]:
    """Read or write the open `file` through gzip if `path` ends in .gz."""
    if path.suffix.lower() != ".gz":
        return nullcontext(file)
    return gzip.GzipFile("", file.mode, compresslevel=4, fileobj=file, mtime=0)


def apply_orientation(page: np.ndarray, orientation: object) -> np.ndarray:
    """Apply the Orientation tag of EXIF and TIFF, from 1 to 8, to a page (H, W, samples)."""
    page = page.swapaxes(0, 1) if orientation in TRANSPOSING_ORIENTATIONS else page
    return page[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def peek_first_page(pages: Pages) -> tuple[np.ndarray, Pages]:
    """The first page, and an iterator over all pages."""
    first = next(pages)
    return first, chain(iter([first]), pages)
