"""Colour chunks and animations survive reading and writing."""

import io
import struct

import numpy as np
import pytest
from file_helpers import copy_through_reader, encode_samples
from helpers import PHOTO
from PIL import Image, PngImagePlugin

from acdc_exp.data.files.png import read_chunks

FRAMES = [Image.fromarray(PHOTO[10 * k : 10 * k + 16, :16]) for k in range(3)]


def test_png_keeps_its_colour_chunks(tmp_path):
    chromaticities = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)
    expected = {b"cICP": bytes([12, 13, 0, 1]), b"cHRM": chromaticities, b"gAMA": struct.pack(">I", 45455)}
    info = PngImagePlugin.PngInfo()
    for chunk in expected.items():
        info.add(*chunk)
    FRAMES[0].save(tmp_path / "a.png", pnginfo=info)
    assert expected.items() <= dict(read_chunks(copy_through_reader(tmp_path / "a.png").read_bytes())).items()


def test_hdr_avif_keeps_its_primaries_and_transfer_function(tmp_path):
    content = encode_samples(PHOTO[:16, :16].astype("uint16") * 4, "avif", 10)
    offset = content.index(b"nclx") + 4
    (tmp_path / "a.avif").write_bytes(content[:offset] + struct.pack(">HH", 9, 16) + content[offset + 4 :])
    assert dict(read_chunks(copy_through_reader(tmp_path / "a.avif").read_bytes()))[b"cICP"] == bytes([9, 16, 0, 1])


@pytest.mark.parametrize(("repeats", "duration", "expected"), [(1, 2**64 - 1, 0), (1, 450, 3), (0, 150, 1)])
def test_avif_animation_keeps_its_play_count(tmp_path, repeats, duration, expected):
    FRAMES[0].save(file := io.BytesIO(), "AVIF", save_all=True, append_images=FRAMES[1:], duration=50, speed=10)
    content = bytearray(file.getvalue())
    content[content.index(b"elst") + 7] = repeats
    struct.pack_into(">Q", content, content.index(b"tkhd") + 32, duration)
    (tmp_path / "a.avif").write_bytes(content)
    with Image.open(copy_through_reader(tmp_path / "a.avif")) as result:
        assert (result.n_frames, result.info["loop"], result.info["duration"]) == (3, expected, 50)


def test_apng_default_image_stays_outside_the_animation(tmp_path):
    FRAMES[0].save(tmp_path / "a.png", save_all=True, append_images=FRAMES[1:], default_image=True, duration=[40, 90])
    with Image.open(copy_through_reader(tmp_path / "a.png")) as result:
        assert result.default_image and result.n_frames == 3
        for index, (frame, duration) in enumerate(zip(FRAMES, (None, 40, 90), strict=True)):
            result.seek(index)
            np.testing.assert_array_equal(result, frame)
            assert result.info.get("duration") == duration
