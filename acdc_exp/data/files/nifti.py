"""NIfTI-1 and NIfTI-2. A page is a slice (j, i), so the whole array is the transpose of nibabel's."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import nibabel
import numpy as np

from acdc_exp.data.files.image_file import (
    ImageFile,
    Pages,
    Series,
    check_size,
    convert_voxel_size,
    translate_read_errors,
    wrap_gzip,
)
from acdc_exp.data.files.rescale import Rescale

SPATIAL_UNITS = {1: "m", 3: "um"}  # by the low three bits of xyzt_units; by convention any other code is mm


def _upscale_header(header: Any, factor: int) -> None:
    """Subdivide each voxel along i and j, and keep the field of view."""
    new_to_old = np.diag([1 / factor, 1 / factor, 1, 1])
    new_to_old[:2, 3] = (1 / factor - 1) / 2
    if header["qform_code"]:
        header["qoffset_x"], header["qoffset_y"], header["qoffset_z"] = (header.get_qform() @ new_to_old)[:3, 3]
    header.set_sform(header.get_sform() @ new_to_old, int(header["sform_code"]))
    header["dim"][1:3] = [int(size) * factor for size in header["dim"][1:3]]
    header["pixdim"][1:3] /= factor


@contextmanager
def open_nifti(path: Path) -> Iterator[ImageFile]:
    with path.open("rb") as raw_file, wrap_gzip(raw_file, path) as file:
        with translate_read_errors(path.name):
            image = nibabel.load(path)
            if not isinstance(image, nibabel.Nifti1Image) or len(image.shape) < 2:
                raise ValueError("it is not a NIfTI image of two or more dimensions")
            header = image.header_class.from_fileobj(file)  # image.header has its scaling and data offset reset
            (*outer, height, width), dtype = image.shape[::-1], header.get_data_dtype()
            check_size(path.name, height, width)
            sample_count = len(dtype.names or "L")  # RGB and RGBA are structured dtypes
            slope, intercept = (None, None) if dtype.names else header.get_slope_inter()
            if dtype.kind == "c":
                raise ValueError("it holds complex values; save their magnitude")
            rescale = Rescale(np.dtype("u1") if dtype.names else dtype, [(slope or 1, intercept or 0)])
        offset, page_size = header.get_data_offset() or file.tell(), height * width * dtype.itemsize

        def read_page(index: int) -> np.ndarray:
            file.seek(offset + index * page_size)
            if len(content := file.read(page_size)) < page_size:
                raise ValueError("it is truncated")
            return rescale.decode(np.frombuffer(content, rescale.stored_dtype).reshape(height, width, -1), index)

        def write_file(output: BinaryIO, all_pages: Sequence[Pages], factor: int) -> None:
            new_header = header.copy()
            if factor > 1:
                _upscale_header(new_header, factor)
            new_header.set_data_offset(0)  # write_to then puts the data directly after the extensions
            with wrap_gzip(output, path) as stream:
                new_header.write_to(stream)
                stream.writelines(rescale.encode(page, index) for index, page in enumerate(all_pages[0]))

        unit = SPATIAL_UNITS.get(int(header["xyzt_units"]) % 8, "mm")
        series = Series(
            path.name,
            math.prod(outer),
            read_page,
            is_colour=sample_count > 1,
            alpha=3 if sample_count == 4 else None,
            outer=tuple(outer),
            sample_axis=-1 if sample_count > 1 else None,
            voxel_size=convert_voxel_size(header.get_zooms()[2::-1], 3 * [unit]),
        )
        yield ImageFile([series], path.suffix.lower(), write_file)
