"""Single images as tensors in [-1, 1]."""

from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from acdc_exp.core.errors import UserError
from acdc_exp.data.files import open_image_file
from acdc_exp.data.files.image_file import check_finite
from acdc_exp.data.image_format import Group, ImageFormat

MIN_FRACTION = 1 / 64  # of a customary range, below which data gets a range of its own


class ImageWithDepth(NamedTuple):
    pixels: Tensor  # (1 or 3, H, W) in [-1, 1]
    bits: int  # 8 or 16


def from_integers(values: np.ndarray) -> ImageWithDepth:
    """Map uint8 or uint16 `values` (H, W, C) from their full range to [-1, 1]."""
    white = np.iinfo(values.dtype).max
    pixels = torch.from_numpy(np.ascontiguousarray(values.transpose(2, 0, 1), dtype=np.float32))
    return ImageWithDepth(pixels.div_(white / 2).sub_(1), 8 * values.itemsize)


def to_integers(image: ImageWithDepth) -> np.ndarray:
    """Clip and round to unsigned integers (H, W, C) of the image's depth, without contrast stretching."""
    planes = (plane.clamp(-1, 1).add_(1).mul_((2**image.bits - 1) / 2).round_() for plane in image.pixels)
    return np.stack([plane.cpu().numpy().astype(f"uint{image.bits}") for plane in planes], 2)


def read_image(path: Path, page: int | None = None) -> ImageWithDepth:
    """A file as one grey or colour image in its working range, without alpha. `page` counts through all its series."""
    with open_image_file(path) as image_file:
        counts = [series.count for series in image_file.series]
        if page is None and sum(counts) > 1:
            raise UserError(f"{path.name} has {sum(counts)} pages; save the one that is meant")
        series_index = bisect_right(list(accumulate(counts)), page or 0)
        series, index = image_file.series[series_index], (page or 0) - sum(counts[:series_index])
        ranges = _get_range_cache(path, path.stat().st_mtime_ns, series_index)
        image_format = ImageFormat(series, MIN_FRACTION, ranges=ranges)
        check_finite(image_format.read_page(index), path.name)
        planes = [part.pixels for part in image_format.decode_page(index)]
    if series.is_cmyk:
        pixels = (torch.cat(planes[:3]) + 1) * (planes[3] + 1) / 2 - 1
    elif len(planes) > 1 and not series.is_colour:
        raise UserError(f"{path.name} has {len(planes)} bands; save a grey or an RGB image")
    else:
        pixels = planes[0].expand(3, -1, -1) if series.is_colour else planes[0]
    return ImageWithDepth(pixels.clamp(-1, 1), 8 if image_format.dtype.itemsize == 1 else 16)


@lru_cache(maxsize=4096)
def _get_range_cache(path: Path, modified: int, series_index: int) -> dict[Group, tuple[float, float]]:
    """Finding a stack's range takes a pass over all its pages, which reading each page must not repeat."""
    return {}


def to_pillow(image: ImageWithDepth) -> Image.Image:
    """An 8-bit copy, for display."""
    values = to_integers(ImageWithDepth(image.pixels, 8))
    return Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)


def resize(pixels: Tensor, height: int, width: int) -> Tensor:
    return F.interpolate(pixels[None], (height, width), mode="bilinear", antialias=True)[0]


def resize_and_crop(pixels: Tensor, size: int) -> Tensor:
    """Bring the shorter side to `size` (antialiased bilinear) and keep the central square."""
    shorter = min(pixels.shape[1:])
    height, width = (side * size // shorter for side in pixels.shape[1:])
    if shorter != size:
        pixels = resize(pixels, height, width)
    top, left = round((height - size) / 2), round((width - size) / 2)
    return pixels[:, top : top + size, left : left + size]
