import imagecodecs
import numpy as np
import pytest
from file_helpers import copy_through_reader, encode_samples


@pytest.mark.parametrize("bits", [10, 12])
@pytest.mark.parametrize(
    ("suffix", "channels"),
    [("avif", 1), ("avif", 3), ("avif", 4), ("jp2", 1), ("jp2", 4), ("j2k", 3), ("ppm", 3), ("pnm", 3), ("pgm", 1)],
)
def test_high_depth_samples_are_scaled_to_16_bits(tmp_path, suffix, channels, bits):
    samples = np.linspace(0, 2**bits - 1, 256 * channels).astype("uint16").reshape(16, 16, channels).squeeze()
    (path := tmp_path / f"a.{suffix}").write_bytes(encode_samples(samples, suffix, bits))
    result = imagecodecs.png_decode(copy_through_reader(path).read_bytes())
    np.testing.assert_allclose(result, samples / (2**bits - 1) * 65535, atol=0.51)


def test_signed_jpeg2000_is_offset_to_unsigned(tmp_path):
    samples = np.linspace(-2048, 2047, 256).astype("int16").reshape(16, 16)
    (path := tmp_path / "a.jp2").write_bytes(encode_samples(samples, "jp2", 12))
    result = imagecodecs.png_decode(copy_through_reader(path).read_bytes())
    np.testing.assert_allclose(result, (samples + 2048) / 4095 * 65535, atol=0.51)
