import numpy as np
import pytest

from acdc_exp.theory.bounds import compute_bounds, compute_radius


def test_bounds_match_closed_form():
    assert compute_bounds(1, 0.5, 0.2, 1, 4, "stationary").epsilon == pytest.approx((3 * (0.5**2 + 0.5**4)) ** 0.5)
    assert compute_radius(0.5, 2, 1, 1) == pytest.approx(1.5 * 2 * (5 / 3) ** 0.5 / (11 / 36) ** 0.5)
    assert np.isnan(compute_radius(0.5, 2, 2, 1))
