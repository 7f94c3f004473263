"""A TIFF file's tags and descriptions, carried over to its restored copy."""

import json
import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import tifffile
from PIL import ExifTags, Image, TiffImagePlugin

from acdc_exp.data.files.exif import TRANSPOSING_ORIENTATIONS, update_exif
from acdc_exp.data.files.image_file import VoxelSize, convert_voxel_size

# Tags that describe how the old pixels were stored, point into the old file, or are written by other means.
STALE_TAG_NAMES = """
    NewSubfileType SubfileType ImageDescription Orientation MinSampleValue MaxSampleValue XResolution YResolution
    FreeOffsets FreeByteCounts T4Options T6Options ResolutionUnit Software ColorMap SMinSampleValue SMaxSampleValue
    JPEGTables CZ_LSMINFO IJMetadataByteCounts IJMetadata
"""
JPEG_AND_YCBCR_TAGS = range(512, 533)
STALE_TAGS = {tifffile.TIFF.TAGS[name] for name in STALE_TAG_NAMES.split()}
STALE_TAGS |= {*JPEG_AND_YCBCR_TAGS, *tifffile.TIFF.TAG_FILTERED}
GDAL_NODATA = 42113
GEO_PIXEL_SCALE, GEO_TIEPOINTS, GEO_TRANSFORM = 33550, 33922, 34264
EXIF_POINTERS = {"ExifTag": ExifTags.IFD.Exif, "GPSTag": ExifTags.IFD.GPSInfo}
UNWRITABLE_IMAGEJ = {"ImageJ", "images", "channels", "slices", "frames", "hyperstack"}  # tifffile derives them
UNICODE_IMAGEJ = {"Info", "Labels"}  # stored as UTF-16 in a tag of their metadata


def _copy_tag(tag: Any, factor: int) -> tuple[Any, ...]:
    if tag.code in (GEO_PIXEL_SCALE, GEO_TIEPOINTS, GEO_TRANSFORM):
        gains = {GEO_TIEPOINTS: [factor, factor, 1, 1, 1, 1]}.get(tag.code, [1 / factor, 1 / factor, 1, 1])
        values = [value * gains[index % len(gains)] for index, value in enumerate(tag.value)]
        return tag.code, tag.dtype, tag.count, values, True
    code, kind, count, raw, _ = tag.astuple()
    if tag.parent.byteorder == ">" and (size := struct.calcsize(tifffile.TIFF.DATA_FORMATS[kind][-1])) > 1:
        raw = b"".join(raw[start : start + size][::-1] for start in range(0, len(raw), size))
    return code, kind, count, raw, True


def get_write_options(page: Any, factor: int) -> dict[str, Any]:
    """Arguments of TiffWriter.write. tifffile writes no EXIF pointer, so the unused code before it reserves a tag."""
    tags = []
    for tag in page.tags:
        with suppress(Exception):  # a mistyped tag is left output
            tags += [_copy_tag(tag, factor)] if tag.code not in STALE_TAGS and tag.dtype not in (13, 16, 17, 18) else []
    tags += [
        (code - 1, "I", 1, 0, True) for name, code in EXIF_POINTERS.items() if isinstance(page.tags.valueof(name), dict)
    ]
    x_resolution, y_resolution = (
        factor * value if "XResolution" in page.tags and 0 < value < 2**31 / factor else 1 for value in page.resolution
    )
    software = page.software.encode() if page.software else None
    unit = page.resolutionunit if "XResolution" in page.tags else None
    return {
        "extratags": tags,
        "resolution": (y_resolution, x_resolution) if is_transposed(page) else (x_resolution, y_resolution),
        "resolutionunit": unit,
        "software": software,
    }


def is_transposed(page: Any) -> bool:
    return page.tags.valueof("Orientation") in TRANSPOSING_ORIENTATIONS


def read_no_data(page: Any) -> float | None:
    """GDAL's no-data value, rounded like the samples so that it compares equal to them."""
    with suppress(ValueError):
        value = float(str(page.tags.valueof(GDAL_NODATA)).replace(",", "."))
        return float(page.dtype.type(value)) if page.dtype.kind == "f" else value
    return None


def read_imagej_voxel_size(metadata: dict[str, Any], page: Any) -> VoxelSize | None:
    """None for an uncalibrated file. ImageJ omits a spacing of 1, and units that equal that of x."""
    if metadata.get("unit", "pixel") in ("pixel", "pixels") and "spacing" not in metadata:
        return None
    sizes = [metadata.get("spacing", 1), *(value and 1 / value for value in page.resolution[::-1])]
    return convert_voxel_size(sizes, [metadata.get(key, metadata.get("unit")) for key in ("zunit", "yunit", "unit")])


def _escape_non_ascii(text: str) -> str:
    """ImageJ's description is ASCII, with the escapes of a Java properties file for other characters."""
    return re.sub(r"[^\x00-\x7f]", lambda match: f"\\u{ord(match[0]):04X}", text)


def get_imagej_metadata(file: tifffile.TiffFile, factor: int) -> dict[str, Any]:
    """The `metadata` argument of TiffWriter.write in ImageJ mode."""
    stale = UNWRITABLE_IMAGEJ | ({"ROI", "Overlays"} if factor > 1 else set())
    metadata = {key: value for key, value in (file.imagej_metadata or {}).items() if key not in stale}
    for key, value in metadata.items():
        if key in ("xorigin", "yorigin"):
            metadata[key] = factor * value
        elif isinstance(value, str) and key not in UNICODE_IMAGEJ:
            metadata[key] = _escape_non_ascii(value)
    return metadata


def get_description(page: Any) -> dict[str, Any]:
    """The `metadata` and `description` arguments of TiffWriter.write for a series that is neither OME nor ImageJ."""
    metadata = (
        {key: value for key, value in json.loads(page.shaped_description).items() if key not in ("shape", "truncated")}
        if re.match("{", page.shaped_description or "")
        else None
    )
    text = page.description1 if page.description == page.shaped_description else page.description
    return {"metadata": metadata, "description": text.encode() or None}


def append_exif(output: BinaryIO, source: Path, page: Any, factor: int) -> None:
    """Append the EXIF and GPS directories of `source`, and point the reserved tags of `output` at them."""
    if not any(isinstance(page.tags.valueof(name), dict) for name in EXIF_POINTERS):
        return
    with source.open("rb") as file:
        (exif := Image.Exif()).load_from_fp(file)
        directories = update_exif(exif, (page.imagelength * factor, page.imagewidth * factor), factor)
    output.flush()
    with tifffile.TiffFile(output.name) as written:
        offsets = {
            code: tag.offset for code in EXIF_POINTERS.values() if (tag := written.pages.first.tags.get(code - 1))
        }
        if written.is_bigtiff:
            return
    for code, offset in offsets.items():
        directory = TiffImagePlugin.ImageFileDirectory_v2(b"II*\0\0\0\0\0", group=code)
        directory.update(directories.get(code, {}))
        output.write(bytes(output.seek(0, 2) % 2))
        output.write(directory.tobytes(start := output.tell()))
        output.seek(offset)
        output.write(struct.pack("<HHII", code, 4, 1, start))
