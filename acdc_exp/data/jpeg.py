"""Simulated JPEG compression."""

import io
from functools import cache

import numpy as np
from PIL import Image
from torch import Tensor

from acdc_exp.data.images import ImageWithDepth, from_integers, to_pillow

CHROMA_420 = 2  # Pillow's code; 0 is 4:4:4 and 1 is 4:2:2


def compress_image(pixels: Tensor, codec: str, **options: int) -> Tensor:
    """An image (1 or 3, H, W) in [-1, 1] after Pillow has encoded it with `codec` and `options`, and decoded it."""
    image, buffer = to_pillow(ImageWithDepth(pixels, 8)), io.BytesIO()
    image.save(buffer, codec, **options)
    return from_integers(np.atleast_3d(np.array(Image.open(buffer).convert(image.mode)))).pixels.to(pixels.device)


def compress_jpeg(pixels: Tensor, quality: int, subsampling: int = CHROMA_420) -> Tensor:
    """`compress_image` with JPEG at `quality`, from 1 to 100."""
    return compress_image(pixels, "JPEG", quality=quality, subsampling=subsampling)


@cache
def get_luma_table(quality: int) -> np.ndarray:
    """libjpeg's 8×8 quantisation steps for luma at `quality`."""
    buffer = io.BytesIO()
    Image.new("L", (8, 8)).save(buffer, "JPEG", quality=quality)
    return np.reshape(Image.open(buffer).quantization[0], (8, 8))  # type: ignore[attr-defined]
