"""TIFF, including ImageJ and OME stacks. The output is a TIFF with the same dtype, axes and tags."""

import logging
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from acdc_exp.core.errors import UserError
from acdc_exp.data.files import get_output_tiff_suffix, ome, tiff_tags
from acdc_exp.data.files.image_file import (
    ImageFile,
    Pages,
    Series,
    VoxelSize,
    apply_orientation,
    check_size,
    peek_first_page,
    translate_read_errors,
)
from acdc_exp.data.files.pillow import open_image

SUPPORTED_PHOTOMETRICS = {PHOTOMETRIC[name] for name in ("MINISBLACK", "MINISWHITE", "RGB", "PALETTE", "SEPARATED")}
MAX_CLASSIC_TIFF_BYTES = 2**32 - 2**25  # a larger file must be BigTIFF
logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # real errors are raised, or checked here


class _TiffSeries:
    def __init__(self, file: tifffile.TiffFile, series: Any, page_channels: dict[int, int]) -> None:
        self.file, self.series, self.key, self.page_channels = file, series, series.keyframe, page_channels
        key = self.key
        check_size(file.filename, key.imagelength, key.imagewidth)
        self.count = series.size // (key.imagelength * key.imagewidth * key.samplesperpixel)
        self.is_planar = key.samplesperpixel > 1 and key.planarconfig == tifffile.PLANARCONFIG.SEPARATE
        # ImageJ's palette is only a way to show measured values.
        self.has_palette = key.photometric == PHOTOMETRIC.PALETTE and not file.is_imagej
        self.is_colour = self.has_palette or key.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
        outer_ndim = len(series.shape)
        while outer_ndim and math.prod(series.shape[:outer_ndim]) > self.count:
            outer_ndim -= 1
        self.outer = series.shape[:outer_ndim]
        if "Y" in series.axes[:outer_ndim] or series.axes.index("Y") > series.axes.index("X"):
            raise UserError(f"{file.filename} has axes {series.axes}, so its pages are not images; save Y and X last")

    def read_page(self, index: int) -> np.ndarray:
        key, series = self.key, self.series
        if series.is_truncated:  # a large ImageJ stack lists only its first page
            self.file.filehandle.seek(series.dataoffset + index * key.nbytes)
            page = self.file.filehandle.read_array(self.file.byteorder + key.dtype.char, key.size)
        elif (frame := series[index // key.imagedepth]) is None:
            raise ValueError(f"page {index + 1} is missing")
        else:
            page = frame.asarray()
        page = np.moveaxis(page.reshape(key.shaped)[:, index % key.imagedepth], 0, -1)
        page = page.reshape(key.imagelength, key.imagewidth, -1)
        if self.has_palette:
            page = (key.colormap.T >> (8 if key.colormap.max() > 255 else 0)).astype(np.uint8)[page[..., 0].astype(int)]
        elif key.bitspersample in (2, 4):
            page = page * np.uint8(255 // (2**key.bitspersample - 1))
        return apply_orientation(page, key.tags.valueof("Orientation"))

    def get_channel(self, index: int) -> int:
        if self.page_channels:
            return self.page_channels.get(self.series[index // self.key.imagedepth].index, 0)
        axes = self.series.axes[: len(self.outer)]
        return int(np.unravel_index(index, self.outer)[axes.index("C")]) if "C" in axes else 0

    def has_imagej_layout(self) -> bool:
        """Whether tifffile's ImageJ mode accepts these axes and this dtype."""
        dtypes = "B" if "S" in self.series.axes else "BHhf"
        return bool(re.fullmatch("(I|T?Z?C?)YXS?", self.series.axes)) and self.key.dtype.char in dtypes

    def build_series(self, voxel_size: VoxelSize | None = None) -> Series:
        key = self.key
        if voxel_size and tiff_tags.is_transposed(key):
            voxel_size = voxel_size[0], voxel_size[2], voxel_size[1]
        kinds = () if self.has_palette else key.extrasamples
        alphas = [(key.samplesperpixel - len(kinds) + index, kind) for index, kind in enumerate(kinds) if kind]
        return Series(
            self.file.filename,
            self.count,
            self.read_page,
            self.is_colour,
            alpha=alphas[0][0] if alphas else None,
            is_premultiplied=bool(alphas) and alphas[0][1] == EXTRASAMPLE.ASSOCALPHA,
            is_inverted=key.photometric in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.SEPARATED),
            is_cmyk=key.photometric == PHOTOMETRIC.SEPARATED,
            bits=key.bitspersample if key.dtype.kind == "u" and 8 < key.bitspersample < 16 else None,
            channel=self.get_channel,
            outer=self.outer,
            sample_axis=-3 if self.is_planar else -1 if self.is_colour or key.samplesperpixel > 1 else None,
            voxel_size=voxel_size,
            no_data=None if self.has_palette else tiff_tags.read_no_data(key),
        )

    def write(self, writer: tifffile.TiffWriter, pages: Pages, factor: int, description: dict[str, Any]) -> None:
        key, series, (first, pages) = self.key, self.build_series(), peek_first_page(pages)
        shape = series.get_stored_shape(first)
        options = tiff_tags.get_write_options(key, factor) | description
        if isinstance(options["metadata"], dict) and len(shape) == len(self.series.axes):
            options["metadata"] = {"axes": self.series.axes} | options["metadata"]
        writer.write(
            (np.ascontiguousarray(series.to_stored_layout(page)) for page in pages),
            shape=shape,
            dtype=first.dtype,
            photometric=PHOTOMETRIC.RGB if self.is_colour else key.photometric,
            planarconfig=None if first.shape[2] == 1 else "separate" if self.is_planar else "contig",
            extrasamples=None if self.has_palette else key.extrasamples or None,
            colormap=None if self.has_palette else key.colormap,
            compression=None if key.compression == 1 or self.file.is_imagej or first.dtype == bool else "zlib",
            rowsperstrip=len(first),
            **options,
        )


def _list_series(file: tifffile.TiffFile) -> list[Any]:
    """Without metadata, consecutive pages of one shape form a stack. tifffile would sort or separate them."""
    series = [part for part in file.series if not part.keyframe.is_reduced]
    is_unstructured = all(
        part.kind == "generic" or (part.kind == "shaped" and part.size == part.keyframe.size) for part in series
    )
    return _group_pages(file) if len(series) > 1 and is_unstructured else series


def _group_pages(file: tifffile.TiffFile) -> list[Any]:
    """One series for each run of this file's pages with equal shape, dtype and photometric interpretation."""
    pages, series = [page.aspage() for page in file.pages], []
    full_size_pages = (page for page in pages if not page.is_reduced)
    for (shape, dtype, _), group in groupby(full_size_pages, lambda page: (page.shape, page.dtype, page.photometric)):
        is_stack = len(run := list(group)) > 1
        series.append(tifffile.TiffPageSeries(run, (len(run),) * is_stack + shape, dtype, "I" * is_stack + run[0].axes))
    return series


def _is_supported(page: Any) -> bool:
    return page.photometric in SUPPORTED_PHOTOMETRICS or (page.photometric == PHOTOMETRIC.YCBCR and page.is_jpeg)


@contextmanager
def open_tiff(path: Path) -> Iterator[ImageFile]:
    with translate_read_errors(path.name):
        file = tifffile.TiffFile(path)
    with file:
        with translate_read_errors(path.name):
            xml = file.ome_metadata
            if xml and ome.is_multifile(xml):  # file.series would include the pages of the set's other files
                channels = ome.read_page_channels(xml, path.name, len(file.pages))
                parts = [_TiffSeries(file, series, channels) for series in _group_pages(file)]
            else:
                parts = [_TiffSeries(file, series, {}) for series in _list_series(file)]
            if not parts:
                raise ValueError("it holds no image at full size")
            imagej_metadata = file.imagej_metadata or {}
            declared_count = imagej_metadata.get("images", 1)
            if declared_count > sum(part.count for part in parts) * parts[0].key.samplesperpixel:
                raise ValueError(f"it is truncated, and lacks some of its {declared_count} pages")
            imagej_size = tiff_tags.read_imagej_voxel_size(imagej_metadata, parts[0].key)
            voxel_sizes = iter(ome.read_voxel_sizes(xml) if xml else [imagej_size])
            all_series = [part.build_series(next(voxel_sizes, None)) for part in parts]
        if unsupported := next((part.key for part in parts if not _is_supported(part.key)), None):
            if len(file.pages) > 1 or unsupported.bitspersample > 8:
                colour_space = getattr(unsupported.photometric, "name", "unknown")
                raise UserError(f"{path.name} is in {colour_space} colour; save it as RGB or grey")
            with open_image(path) as image_file:  # Pillow converts it
                yield image_file
            return

        def write_file(output: BinaryIO, all_pages: Sequence[Pages], factor: int) -> None:
            byte_count = sum(part.series.nbytes for part in parts) * factor**2
            is_big = byte_count > MAX_CLASSIC_TIFF_BYTES and not file.is_imagej
            is_imagej = file.is_imagej and not xml and len(parts) == 1 and parts[0].has_imagej_layout()
            if xml:
                transposed = [tiff_tags.is_transposed(part.key) for part in parts]
                updated = ome.update_xml(xml, [part.count for part in parts], transposed, factor)
                descriptions: list[dict[str, Any]] = [{"metadata": None} for _ in parts]
                descriptions[0]["description"] = updated
            elif is_imagej:
                axes = parts[0].series.axes.replace("I", "Z")  # ImageJ opens a stack without named axes as slices
                descriptions = [{"metadata": tiff_tags.get_imagej_metadata(file, factor) | {"axes": axes}}]
            else:
                descriptions = [tiff_tags.get_description(part.key) for part in parts]
            with tifffile.TiffWriter(output, bigtiff=is_big, byteorder="<", imagej=is_imagej, ome=False) as writer:
                for part, pages, description in zip(parts, all_pages, descriptions, strict=True):
                    part.write(writer, pages, factor, description)
            tiff_tags.append_exif(output, path, parts[0].key, factor)

        yield ImageFile(all_series, get_output_tiff_suffix(path.suffix), write_file)
