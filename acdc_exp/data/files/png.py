"""Writing PNG files. Pillow has no 16-bit colour, holds a whole animation in memory, and merges equal frames."""

import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import BinaryIO

import imagecodecs
import numpy as np

Chunk = tuple[bytes, bytes]
SIGNATURE = b"\x89PNG\r\n\x1a\n"
COLOUR_CHUNKS = {b"gAMA", b"cHRM", b"sRGB", b"cICP", b"mDCV", b"cLLI"}


def read_chunks(content: bytes) -> Iterator[Chunk]:
    """Yield the type and payload of each chunk of a PNG file, up to IEND."""
    offset, kind = len(SIGNATURE), b""
    while kind != b"IEND" and offset + 8 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, offset)
        yield kind, bytes(content[offset + 8 : offset + 8 + length])
        offset += 12 + length


def _iterate_chunks(
    pages: Iterable[np.ndarray], tags: Sequence[Chunk], milliseconds: Sequence[float], loops: int, first_frame: int
) -> Iterator[Chunk]:
    sequence_numbers = count()
    for index, page in enumerate(pages):
        chunks = list(read_chunks(bytes(imagecodecs.png_encode(np.ascontiguousarray(page), level=3))))
        if index == 0:
            yield from (chunks[0], *tags)
            yield from [(b"acTL", struct.pack(">II", len(milliseconds), loops))] if milliseconds else []
        if milliseconds and index >= first_frame:
            delay = min(round(milliseconds[index - first_frame]), 65535)
            width_and_height = page.shape[1::-1]
            yield b"fcTL", struct.pack(">5I2H2B", next(sequence_numbers), *width_and_height, 0, 0, delay, 1000, 0, 0)
        for data in (data for kind, data in chunks if kind == b"IDAT"):
            yield (b"fdAT", struct.pack(">I", next(sequence_numbers)) + data) if index else (b"IDAT", data)
    yield b"IEND", b""


def write_png(
    file: BinaryIO,
    pages: Iterable[np.ndarray],
    tags: Sequence[Chunk] = (),
    milliseconds: Sequence[float] = (),
    loops: int = 0,
    has_default_image: bool = False,
) -> None:
    """Pages are (H, W, 1 to 4) of 8 or 16 bits. With a duration for each, they make an animation.

    With `has_default_image`, the first page is not a frame and has no duration: only viewers without APNG show it.
    """
    file.write(SIGNATURE)
    for kind, data in _iterate_chunks(pages, tags, milliseconds, loops, int(has_default_image)):
        file.write(struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data)))
