"""A kernel's values are used as given, unless it is an image with a uniform background."""

import numpy as np
import pytest
from helpers import KERNEL
from PIL import Image

from acdc_exp.data.masks_and_kernels import read_kernel

pytestmark = pytest.mark.filterwarnings("error")


def make_kernel(profile, side):
    radius = np.hypot(*np.indices((side, side)) - side // 2)
    return {
        "box without corners": 1.0 * (radius < radius.max()),
        "disk": 1.0 * (radius <= side / 2),
        "lorentzian": 1 / (1 + radius**2),
        "reciprocal": 1 / (1 + radius),
        "exponential": np.exp(-radius / 3),
    }[profile]


@pytest.mark.parametrize("profile", ["box without corners", "disk", "lorentzian", "reciprocal", "exponential"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_read_kernel_keeps_tails_and_flat_tops(tmp_path, profile, dtype):
    for side in (5, 7, 9, 15, 21, 31, 63):
        kernel = (np.iinfo(dtype).max * make_kernel(profile, side)).round().astype(dtype)
        Image.fromarray(kernel).save(tmp_path / "psf.png")
        for source in (kernel, tmp_path / "psf.png"):
            np.testing.assert_allclose(read_kernel(source), kernel / kernel.sum(), atol=1e-6, err_msg=f"side {side}")


def test_read_kernel_keeps_the_offset_of_numbers(tmp_path):
    kernel = 100 + 4000 * np.pad(KERNEL, 6)
    np.save(tmp_path / "psf.npy", kernel)
    np.savetxt(tmp_path / "psf.txt", kernel)
    for source in (kernel, tmp_path / "psf.npy", tmp_path / "psf.txt"):
        np.testing.assert_allclose(read_kernel(source), kernel / kernel.sum(), atol=1e-6)


@pytest.mark.parametrize(("level", "gain"), [(20, 630), (255, -630)])
def test_read_kernel_reports_the_background_of_an_image(tmp_path, level, gain):
    kernel = np.pad(KERNEL, 6)
    image = Image.fromarray((level + gain * kernel).round().astype("uint8"))
    image.save(tmp_path / "psf.png")
    for source in (tmp_path / "psf.png", image):
        with pytest.warns(UserWarning, match=f"background of {level}, which was subtracted"):
            np.testing.assert_allclose(read_kernel(source), kernel, atol=1e-6)
