"""Decoding images of more than 8 bits per sample, which Pillow reduces to 8, to the full 16-bit range."""

import re

import imagecodecs
import numpy as np
from PIL import Image

from acdc_exp.data.files import avif

PNG_DEPTH_OFFSET = 24
PPM_HEADER = re.compile(rb"P[36](?:(?:\s+|#.*\n)+(\d+)){3}\s")  # captures the last number, maxval
JPEG2000_CODESTREAM = b"\xff\x4f\xff\x51"  # the SOC and SIZ markers
JPEG2000_SSIZ_OFFSET = 42  # from SOC to the first component's sign bit and bit depth minus 1


def _scale_to_uint16(samples: np.ndarray, max_value: int) -> np.ndarray:
    return np.rint(samples * np.float32(65535 / max_value), dtype=np.float32).clip(0, 65535).astype(np.uint16)


def _decode_png(content: bytes, image: Image.Image) -> np.ndarray | None:
    return imagecodecs.png_decode(content) if content[PNG_DEPTH_OFFSET] == 16 else None


def _decode_ppm(content: bytes, image: Image.Image) -> np.ndarray | None:
    """Pillow itself scales a greyscale PGM to 16 bits."""
    header, shape = PPM_HEADER.match(content), (image.height, image.width, 3)
    if header is None or (max_value := int(header[1])) <= 255:
        return None
    if content.startswith(b"P6"):
        return _scale_to_uint16(np.ndarray(shape, ">u2", content, header.end()), max_value)
    tokens = re.sub(rb"#.*", b"", content[header.end() :]).split()
    return _scale_to_uint16(np.array(tokens, np.uint16).reshape(shape), max_value)


def _decode_jpeg2000(content: bytes, image: Image.Image) -> np.ndarray | None:
    is_signed, bits = divmod(content[content.index(JPEG2000_CODESTREAM) + JPEG2000_SSIZ_OFFSET] + 1, 128)
    if bits <= 8:
        return None
    samples = imagecodecs.jpeg2k_decode(content)
    return _scale_to_uint16(samples + np.float32(is_signed * 2 ** (bits - 1)), 2**bits - 1)


def _decode_avif(content: bytes, image: Image.Image) -> np.ndarray | None:
    bits = avif.read_bit_depth(content)
    samples = imagecodecs.avif_decode(content) if bits > 8 else None
    return _scale_to_uint16(samples, 2**bits - 1) if samples is not None and samples.itemsize > 1 else None


DECODERS = {"PNG": _decode_png, "PPM": _decode_ppm, "JPEG2000": _decode_jpeg2000, "AVIF": _decode_avif}


def decode_high_depth(content: bytes, image: Image.Image) -> np.ndarray | None:
    """The samples of the file that Pillow opened as `image`, as uint16; None if Pillow's own decoding loses nothing."""
    return DECODERS[image.format](content, image) if image.format in DECODERS else None
