"""The properties of an AVIF file that neither Pillow nor imagecodecs reports, read from its ISOBMFF boxes."""

import math
import struct
from collections.abc import Iterator

PROPERTIES = (b"meta", b"iprp", b"ipco")
TRACK = (b"moov", b"trak")
UNSPECIFIED = 2  # code point of ITU-T H.273
BT709_PRIMARIES, SRGB_TRANSFER = 1, 13


def _find_boxes(content: bytes, *path: bytes) -> Iterator[bytes]:
    """Yield the payload of each box at this path of box types."""
    offset = 0
    while offset + 8 <= len(content):
        size, box_type = struct.unpack_from(">I4s", content, offset)
        start = offset + 8
        if size == 1:  # a 64-bit size follows
            size, start = int.from_bytes(content[start : start + 8]), start + 8
        offset = offset + size if size else len(content)
        if box_type == path[0]:
            payload = content[start + 4 * (box_type == b"meta") : offset]  # meta starts with a version and flags
            yield from _find_boxes(payload, *path[1:]) if path[1:] else [payload]


def read_bit_depth(content: bytes) -> int:
    """From the high_bitdepth and twelve_bit flags. A thumbnail or a gain map may have fewer bits than the image."""
    flags = [box[2] for box in _find_boxes(content, *PROPERTIES, b"av1C")]
    return max((12 if flag & 0x20 else 10 for flag in flags if flag & 0x40), default=8)


def read_cicp(content: bytes) -> bytes | None:
    """The payload of a PNG cICP chunk for the decoded full-range RGB samples; None for sRGB or unspecified colour."""
    for box in _find_boxes(content, *PROPERTIES, b"colr"):
        if box.startswith(b"nclx"):
            primaries, transfer = struct.unpack_from(">HH", box, 4)
            if UNSPECIFIED in (primaries, transfer) or (primaries, transfer) == (BT709_PRIMARIES, SRGB_TRANSFER):
                return None
            return bytes([primaries, transfer, 0, 1])
    return None


def read_play_count(content: bytes) -> int:
    """How many times an animation plays. 0 means forever, as in APNG, and is assumed without an edit list."""
    edit_list = next(_find_boxes(content, *TRACK, b"edts", b"elst"), None)
    if edit_list is None:
        return 0
    if not edit_list[3] & 1:  # the repeat flag
        return 1
    header = next(_find_boxes(content, *TRACK, b"tkhd"))
    duration = header[28:36] if header[0] else header[20:24]  # version 1 has 64-bit times
    segment = int.from_bytes(edit_list[8:16] if edit_list[0] else edit_list[8:12])
    return 0 if set(duration) == {0xFF} else min(math.ceil(int.from_bytes(duration) / segment), 2**31 - 1)
