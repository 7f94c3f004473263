"""Images and animations that Pillow reads. They are written as PNG, with their metadata."""

import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from acdc_exp.core.errors import Unreadable, UserError
from acdc_exp.data.files import avif
from acdc_exp.data.files.exif import MAIN_DIRECTORY, TRANSPOSING_ORIENTATIONS, update_exif
from acdc_exp.data.files.high_depth import decode_high_depth
from acdc_exp.data.files.image_file import (
    MAX_FILE_PIXELS,
    ImageFile,
    Pages,
    Series,
    apply_orientation,
    check_size,
    peek_first_page,
    require_extra,
    translate_read_errors,
)
from acdc_exp.data.files.png import COLOUR_CHUNKS, Chunk, read_chunks, write_png

ANIMATED_FORMATS = {"GIF", "PNG", "WEBP", "AVIF"}  # other formats' further frames are previews
PNG_TEXT_KEYS = {"comment": "Comment", "xmp": "XML:com.adobe.xmp"}  # by the key of Pillow's `info`


def _read_exif(image: Image.Image) -> Image.Exif:
    with suppress(Exception):  # damaged EXIF must not prevent reading the pixels
        (exif := image.getexif()).get(ExifTags.Base.Orientation)
        return exif
    return Image.Exif()


def _build_metadata_chunks(image: Image.Image, content: bytes, size: tuple[int, int], factor: int) -> list[Chunk]:
    info, exif, text = image.info, _read_exif(image), PngImagePlugin.PngInfo()
    tags = []
    if (profile := info.get("icc_profile")) and image.mode not in ("CMYK", "LAB"):
        tags.append((b"iCCP", b"ICC\0\0" + zlib.compress(profile)))
    if image.format == "PNG":
        tags += [chunk for chunk in read_chunks(content) if chunk[0] in COLOUR_CHUNKS]
    if image.format == "AVIF" and not profile and (cicp := avif.read_cicp(content)):
        tags.append((b"cICP", cicp))
    with suppress(KeyError, TypeError, ValueError, OverflowError, struct.error):
        dpi = info["dpi"][:: -1 if exif.get(ExifTags.Base.Orientation) in TRANSPOSING_ORIENTATIONS else 1]
        tags.append((b"pHYs", struct.pack(">IIB", *(round(factor * float(value) / 0.0254) for value in dpi), 1)))
    if directories := update_exif(exif, size, factor):
        (new_exif := Image.Exif()).update(directories.pop(MAIN_DIRECTORY, {}) | directories)
        tags.append((b"eXIf", new_exif.tobytes().removeprefix(b"Exif\0\0")))
    comments = getattr(image, "text", {}) | {name: info[key] for key, name in PNG_TEXT_KEYS.items() if key in info}
    for key, comment in comments.items():
        comment = comment.decode(errors="replace") if isinstance(comment, bytes) else comment
        if not key.startswith("Raw profile"):  # a stale copy of the EXIF block
            text.add_itxt(key, re.sub(r'(tiff:Orientation(?:="|>))\d', r"\g<1>1", comment))
    return tags + [chunk[:2] for chunk in text.chunks]


def _open_with_pillow(path: Path) -> Image.Image:
    if path.suffix.lower() in (".heic", ".heif"):
        require_extra("heic", "pillow_heif", path).register_heif_opener()
    try:
        return Image.open(path)
    except Image.DecompressionBombError as error:
        raise UserError(f"{path.name} is over the limit of {MAX_FILE_PIXELS:,} pixels; crop or shrink it") from error
    except Image.UnidentifiedImageError as error:
        raise Unreadable(f"cannot read {path.name}: it is not an image file") from error


@contextmanager
def open_image(path: Path) -> Iterator[ImageFile]:
    with translate_read_errors(path.name):
        image = _open_with_pillow(path)
    with image:
        with translate_read_errors(path.name):
            check_size(path.name, image.height, image.width)
            count = getattr(image, "n_frames", 1) if image.format in ANIMATED_FORMATS else 1
            content, has_default_image = path.read_bytes(), bool(image.info.get("default_image"))
            high_depth_page = decode_high_depth(content, image) if count == 1 else None
            loops = avif.read_play_count(content) if image.format == "AVIF" else image.info.get("loop", 1)
            is_grey = image.mode[0] in "1LIF" and image.mode != "LAB"
            orientation = _read_exif(image).get(ExifTags.Base.Orientation)
            mode = ("L" if is_grey else "RGB") + "A" * image.has_transparency_data
        samples = len(mode) if high_depth_page is None else np.atleast_3d(high_depth_page).shape[2]
        milliseconds = [0.0] * count

        def read_page(index: int) -> np.ndarray:
            image.seek(index)
            if image.mode == "F":
                raise UserError(f"{path.name} holds floating-point pixels; save them as TIFF or .npy")
            if high_depth_page is not None:
                page = high_depth_page
            else:
                page = np.asarray(image).astype(np.uint16) if image.mode[0] == "I" else np.asarray(image.convert(mode))
            milliseconds[index] = image.info.get("duration", 0)
            return apply_orientation(np.atleast_3d(page), orientation)

        def write_file(file: BinaryIO, series: Sequence[Pages], factor: int) -> None:
            for index in range(count if count > 1 else 0):  # for the durations, which a resumed run has not read
                read_page(index)
            first, pages = peek_first_page(series[0])
            durations = milliseconds[has_default_image:] if count > 1 else ()
            chunks = _build_metadata_chunks(image, content, first.shape[:2], factor)
            write_png(file, pages, chunks, durations, loops, has_default_image)

        alpha = samples - 1 if samples % 2 == 0 else None
        series = Series(path.name, count, read_page, samples > 2, alpha, sample_axis=-1 if samples > 1 else None)
        yield ImageFile([series], ".png", write_file)
