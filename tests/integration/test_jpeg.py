"""JPEG artefacts: simulation, estimation from pixels, and removal."""

import io

import numpy as np
import pytest
import skimage.data
import torch
from helpers import photographs, run, table
from PIL import Image, ImageDraw, ImageFont
from skimage.metrics import peak_signal_noise_ratio

import acdc_exp
from acdc_exp.core.errors import UserError
from acdc_exp.data.images import from_integers
from acdc_exp.data.jpeg import compress_jpeg, get_luma_table
from acdc_exp.estimation.noise.jpeg import estimate_jpeg_noise
from acdc_exp.likelihoods import JpegNoise
from acdc_exp.operators import Identity

PHOTOGRAPH = skimage.data.astronaut()[30:190, 150:310]


def encode_and_decode(array, **options):
    buffer = io.BytesIO()
    Image.fromarray(array).save(buffer, "JPEG", **options)
    return np.array(Image.open(buffer))


def to_tensor(array):
    return from_integers(np.atleast_3d(array)).pixels


def render_text():
    image = Image.new("L", (200, 120), 255)
    text = "Sphinx of black quartz, judge my vow.\nPack my box with five dozen liquor jugs.\n" * 4
    ImageDraw.Draw(image).text((2, 0), text, 0, ImageFont.load_default(13))
    return np.array(image)


def test_luma_table_at_quality_50_is_that_of_the_standard():
    table = get_luma_table(50)  # ITU-T T.81, table K.1
    assert table[0].tolist() == [16, 11, 10, 16, 24, 40, 51, 61]
    assert table[:, 0].tolist() == [16, 12, 14, 14, 18, 24, 49, 72]


@pytest.mark.parametrize("quality", [8, 30, 80])
@pytest.mark.parametrize("array", [PHOTOGRAPH, PHOTOGRAPH[..., 1], render_text()], ids=["colour", "grey", "text"])
def test_estimate_finds_the_strength_after_cropping(array, quality):
    estimate = estimate_jpeg_noise(to_tensor(encode_and_decode(array, quality=quality)[3:, 6:]))
    assert estimate.std == pytest.approx(JpegNoise.from_quality(quality).std, rel=0.1)


def test_estimate_finds_the_steps_of_a_custom_table():
    decoded = encode_and_decode(PHOTOGRAPH, qtables=[[25] * 64, [40] * 64])
    assert estimate_jpeg_noise(to_tensor(decoded)).std == pytest.approx(0.013 * 25**0.5)


@pytest.mark.parametrize("module_size", [1, 2, 4, 8])
def test_estimate_finds_nothing_in_uncompressed_images(module_size):
    barcode = np.kron(np.random.default_rng(0).integers(2, size=(40, 40)), np.ones((module_size, module_size)))
    arrays = [(255 * barcode).astype("uint8"), (50 + 150 * barcode).astype("uint8"), render_text()[::module_size]]
    arrays.append(
        (255 * barcode + np.random.default_rng(0).normal(0, 2.5, barcode.shape)).clip(0, 255).round().astype("uint8")
    )
    images = [*map(to_tensor, arrays), *photographs(15 * module_size, 96), torch.zeros(3, 32, 32)]
    assert [estimate_jpeg_noise(image) for image in images] == [None] * len(images)


@pytest.mark.parametrize("array", [PHOTOGRAPH, PHOTOGRAPH[..., 1], render_text()], ids=["colour", "grey", "text"])
def test_denoise_removes_artefacts_from_a_resaved_jpeg(array):
    decoded = encode_and_decode(array, quality=12)
    restored, result = acdc_exp.restore_image(decoded, "denoise", details=True)
    assert peak_signal_noise_ratio(array, restored) > peak_signal_noise_ratio(array, decoded) + 0.9
    assert result.cost["nfe"] == 1


def test_solve_estimates_jpeg_noise():
    y = compress_jpeg(to_tensor(PHOTOGRAPH), 20)[None]
    assert acdc_exp.solve(y, Identity()).likelihood == JpegNoise(JpegNoise.from_quality(20).std)


def test_strong_noise_under_mild_compression_is_still_removed():
    noisy = (PHOTOGRAPH + np.random.default_rng(0).normal(0, 20, PHOTOGRAPH.shape)).clip(0, 255).astype("uint8")
    decoded = encode_and_decode(noisy, quality=85)
    restored = acdc_exp.restore_image(decoded, "denoise")
    assert peak_signal_noise_ratio(PHOTOGRAPH, restored) > peak_signal_noise_ratio(PHOTOGRAPH, decoded) + 5


def test_eval_simulates_libjpeg_compression(photos, tmp_path):
    out = run(photos, tmp_path / "out", "task=denoise", "task.jpeg_quality=10")
    original = np.array(Image.open(photos / "a.png"))
    expected = encode_and_decode(original, quality=10)
    np.testing.assert_array_equal(Image.open(out / "measured" / "a.png"), expected)
    assert float(table(out / "metrics.csv")[0]["psnr"]) > peak_signal_noise_ratio(original, expected) + 0.3
    with pytest.raises(UserError, match="replaces the noise"):
        run(photos, tmp_path / "both", "task=denoise", "task.jpeg_quality=10", "task.photons=30")
