"""FITS. Each science HDU is a series, with rows in file order as in astropy. Other HDUs are copied."""

import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from astropy.io import fits

from acdc_exp.core.errors import UserError
from acdc_exp.data.files.image_file import ImageFile, Pages, Series, check_size, translate_read_errors, wrap_gzip
from acdc_exp.data.files.rescale import Rescale

BLOCK_SIZE = 2880
# EXTNAMEs of uncertainty, quality, weight and calibration planes, which must not be denoised.
AUXILIARY_NAME = re.compile(
    r"(^|[\W_])(ERR|ERROR|I?VAR|INVVAR|VARIANCE|SIGMA|RMS|UNCERT\w*|STAT|DQ|QUAL\w*|FLAGS?|MASK|BPM|WHT|WEIGHTS?|PSF"
    r"|WCSDVARR|D2IMARR)([\W\d_]|$)"
)
STALE_KEYWORDS = ("CHECKSUM", "DATASUM", "DATAMIN", "DATAMAX")


def _select_science_hdus(hdus: Any) -> list[Any]:
    images = [hdu for hdu in hdus if hdu.is_image and len(hdu.shape) > 1 and all(hdu.shape)]
    named_science = [hdu for hdu in images if hdu.name == "SCI"]
    return named_science or [hdu for hdu in images if not AUXILIARY_NAME.search(hdu.name)] or images[:1]


def _get_rescale(header: Any) -> Rescale:
    bitpix, blank = header["BITPIX"], header.get("BLANK")
    dtype = np.dtype("u1" if bitpix == 8 else f">{'i' if bitpix > 0 else 'f'}{abs(bitpix) // 8}")
    has_blank = bitpix > 0 and isinstance(blank, int) and np.iinfo(dtype).min <= blank <= np.iinfo(dtype).max
    return Rescale(dtype, [(header.get("BSCALE", 1), header.get("BZERO", 0))], (blank, blank) if has_blank else None)


def _build_series(hdu: Any, name: str) -> Series:
    outer, rescale = hdu.shape[:-2], _get_rescale(hdu.header)
    check_size(name, *hdu.shape[-2:])

    def read_page(index: int) -> np.ndarray:
        position = map(int, np.unravel_index(index, outer))
        return rescale.decode(hdu.section[*position, :, :], index).reshape(*hdu.shape[-2:], 1)

    return Series(name, math.prod(outer), read_page, False, outer=outer, sample_axis=None, no_data=rescale.no_data)


def _upscale_header(header: Any, factor: int) -> None:
    """Subdivide each pixel, and keep its world coordinates: the linear part of each WCS, and SIP distortion."""
    for key in list(header):
        if (match := re.fullmatch(r"CRPIX([12])([A-Z]?)", key)) and not any(header[f"CD?_?{match[2]}"]):
            header.setdefault(f"CDELT{match[1]}{match[2]}", 1.0)
    for key, value in header.items():
        if not isinstance(value, int | float):
            continue
        if key in ("NAXIS1", "NAXIS2"):
            header[key] = value * factor
        elif re.fullmatch(r"CRPIX[12][A-Z]?", key):
            header[key] = (value - 0.5) * factor + 0.5
        elif re.fullmatch(r"(CDELT|CD\d_)[12][A-Z]?", key):
            header[key] = value / factor
        elif match := re.fullmatch(r"PC(\d)_(\d)[A-Z]?", key):  # only terms that couple an image axis with another
            header[key] = value * factor ** ((int(match[1]) <= 2) - (int(match[2]) <= 2))
        elif match := re.fullmatch(r"[AB]P?_(\d)_(\d)", key):
            header[key] = value * factor ** (1 - int(match[1]) - int(match[2]))


def _write_image_hdu(stream: BinaryIO, header: Any, pages: Pages, factor: int) -> None:
    header = header.copy()
    for key in STALE_KEYWORDS:
        header.remove(key, ignore_missing=True, remove_all=True)
    if stream.tell() and "SIMPLE" in header:  # a tile-compressed primary image is stored as an extension
        del header["SIMPLE"]
        header.remove("EXTEND", ignore_missing=True)
        header.insert(0, ("XTENSION", "IMAGE"))
        header.set("PCOUNT", 0, after=f"NAXIS{header['NAXIS']}")
        header.set("GCOUNT", 1, after="PCOUNT")
    if factor > 1:
        _upscale_header(header, factor)
    header.add_history("Processed by acdc_exp")
    with warnings.catch_warnings(action="ignore"):  # about non-standard cards, which are kept
        stream.write(header.tostring().encode("ascii", "replace"))
    rescale = _get_rescale(header)
    stream.writelines(rescale.encode(page, index) for index, page in enumerate(pages))
    stream.write(bytes(-stream.tell() % BLOCK_SIZE))


@contextmanager
def open_fits(path: Path) -> Iterator[ImageFile]:
    with ExitStack() as stack:
        with translate_read_errors(path.name):
            hdus = stack.enter_context(fits.open(path, memmap=False, do_not_scale_image_data=True))
            if not (science_hdus := _select_science_hdus(hdus)):
                raise ValueError("it has no image HDU of two or more dimensions")
            all_series = [_build_series(hdu, path.name) for hdu in science_hdus]

        def write_file(output: BinaryIO, all_pages: Sequence[Pages], factor: int) -> None:
            if factor > 1 and any(key in hdu.header for hdu in science_hdus for key in ("CPDIS1", "D2IMDIS1")):
                raise UserError(f"{path.name} has lookup-table distortion, which cannot be upscaled; resample it first")
            new_pages = dict(zip(science_hdus, all_pages, strict=True))
            science_sizes = {hdu.shape[-2:] for hdu in science_hdus}
            with wrap_gzip(output, path) as stream, path.open("rb") as raw_file, wrap_gzip(raw_file, path) as source:
                for hdu in hdus:
                    if hdu in new_pages:
                        _write_image_hdu(stream, hdu.header, new_pages[hdu], factor)
                    elif factor > 1 and hdu.is_image and hdu.shape[-2:] in science_sizes:
                        series = _build_series(hdu, path.name)  # a mask or an error map must stay aligned
                        pages = (series.page(k).repeat(factor, 0).repeat(factor, 1) for k in range(series.count))
                        _write_image_hdu(stream, hdu.header, pages, factor)
                    else:
                        location = hdu.fileinfo()
                        source.seek(location["hdrLoc"])
                        stream.write(source.read(location["datLoc"] + location["datSpan"] - location["hdrLoc"]))

        suffix = path.suffix.lower()
        yield ImageFile(all_series, ".fits" if suffix == ".fz" else suffix, write_file)
