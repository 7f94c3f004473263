"""Noise estimation in images with a side under 24 pixels."""

import numpy as np
import pytest
import skimage.data

from acdc_exp import restore_image

PHOTOGRAPH = skimage.data.chelsea()


@pytest.mark.parametrize(
    "shape", [(5, 7, 3), (8, 8, 3), (23, 23, 3), (14, 200, 3), (200, 14, 1), (4, 200, 3), (1, 200, 3)]
)
def test_denoise_estimates_white_noise_in_small_images(shape):
    clean = PHOTOGRAPH[60:, 100:][tuple(map(slice, shape))]
    noisy = (clean + 15 * np.random.default_rng(0).standard_normal(shape)).round().clip(0, 255).astype("uint8")
    restored, result = restore_image(noisy, "denoise", details=True, channel_axis=-1)
    assert 127.5 * result.noise_std == pytest.approx(15, rel=0.3)
    assert np.std(restored - clean.astype(float)) < 0.7 * np.std(noisy - clean.astype(float))
    assert np.abs(restore_image(clean, "denoise", channel_axis=-1) - clean.astype(float)).mean() < 0.5
