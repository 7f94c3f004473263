import numpy as np
import pytest
from scan_helpers import (
    make_disc,
    make_sinogram,
    make_texture,
)

from acdc_exp.estimation.sinogram import (
    estimate_air_level,
    estimate_rotation_axis,
    estimate_truncation,
    is_transmission,
)

SINOGRAM = make_sinogram(make_texture(101), 90)


@pytest.mark.parametrize("level", [0, -4, 9, 200])
def test_air_level_is_found_and_is_not_transmission(level):
    assert estimate_air_level(SINOGRAM + level) == pytest.approx(level, abs=0.1)
    assert not is_transmission(SINOGRAM + level) and is_transmission(np.exp(-SINOGRAM / 500))


@pytest.mark.parametrize(("crop", "expected"), [(0, 0), (17, 0.375), (23, 0.625)])
def test_truncation_gives_the_radius_of_a_cylinder(crop, expected):
    sinogram = make_sinogram(make_disc(101, 42))[:, crop : 101 - crop]
    assert estimate_truncation(sinogram) == expected and (estimate_air_level(sinogram) is None) == (crop > 0)


def test_rotation_axis_is_found_in_truncated_views():
    assert estimate_rotation_axis(SINOGRAM[:, 14:78], np.arange(90) * 2.0) == pytest.approx(36, abs=0.3)


@pytest.mark.parametrize("size", [64, 65, 128])
def test_truncation_is_zero_for_an_object_that_fills_the_field_of_view(size):
    disc = np.hypot(*np.indices((size, size)) - size // 2) <= size // 2
    assert estimate_truncation(make_sinogram(disc.astype(float), 20)) == 0
