import math

import pytest
import torch

from acdc_exp.metrics.samples import compute_calibration, compute_crps, compute_diversity


@pytest.mark.parametrize("count", [2, 9])
def test_crps_and_diversity_match_the_gaussian_closed_forms(count):
    std, z = 0.2, 0.7
    samples, truth = std * torch.randn(count, 1, 200, 200), torch.full((1, 200, 200), z * std)
    density = math.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
    expected = std * (z * math.erf(z / math.sqrt(2)) + 2 * density - 1 / math.sqrt(math.pi))
    assert compute_crps(samples, truth) == pytest.approx(expected / 2, rel=0.02)
    assert compute_diversity(samples) == pytest.approx(std / 2, rel=0.02)


def test_calibration_is_diagonal_for_exact_samples_and_lower_for_narrow_ones():
    truth, *samples = (2 * torch.randn(9, 1, 150, 150)).round()
    nominal, observed = compute_calibration(torch.stack(samples), truth)
    torch.testing.assert_close(observed, nominal, atol=0.015, rtol=0)
    assert (compute_calibration(torch.stack(samples) / 4, truth)[1][1:] < 0.7 * nominal[1:]).all()
