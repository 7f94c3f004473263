import numpy as np
import pytest
from scan_helpers import (
    make_disc,
    make_sinogram,
    make_texture,
    relative_error,
)

from acdc_exp.estimation.detector import estimate_bin_offsets, find_dead_bins, find_erratic_bins

SINOGRAM = make_sinogram(make_texture(75))


def test_find_dead_bins_finds_constant_bins_but_not_air():
    sinogram = SINOGRAM.copy()
    sinogram[:, [20, 21, 50]] = 0, 0, 31
    assert np.flatnonzero(find_dead_bins(sinogram)).tolist() == [20, 21, 50]
    assert not find_dead_bins(make_sinogram(make_texture(75), noise=0)).any()


def test_find_erratic_bins_finds_flicker_but_not_a_wire_on_the_axis():
    sinogram = make_sinogram(make_texture(75) + 50 * make_disc(75, 0.2), noise=0.001)
    sinogram[10:25, 15] += 6
    assert np.flatnonzero(find_erratic_bins(sinogram, 37)).tolist() == [15]


@pytest.mark.parametrize("density", [0.08, 1])
def test_bin_offsets_recover_stripes(density):
    rng = np.random.default_rng(1)
    offsets = rng.normal(0, 0.7 / density**0.5, 75) * (rng.random(75) < density)
    assert relative_error(estimate_bin_offsets(SINOGRAM + offsets, 37)[0], offsets) < 0.7


@pytest.mark.parametrize("centre", [40, 41.3, 38.5])
def test_bin_offsets_ignore_concentric_tubes(centre):
    squares = (np.arange(81) - centre) ** 2
    chords = sum(
        sign * 2 * np.sqrt((radius**2 - squares).clip(0)) for radius, sign in ((30, 1), (27, -1), (14, 1), (12, -1))
    )
    offsets, _ = estimate_bin_offsets(chords + np.random.default_rng(0).normal(0, 0.2, (60, 81)), centre)
    assert abs(offsets).max() < 0.01 * chords.max()
