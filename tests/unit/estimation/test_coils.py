import numpy as np
import pytest
import torch
from scan_helpers import (
    HEAD,
    LINES,
    PHANTOM,
    make_kspace,
    relative_error,
)

from acdc_exp.estimation.coils import estimate_espirit_maps, estimate_noise_covariance, find_calibration_region
from acdc_exp.operators.mri import simulate_coil_maps


def test_noise_covariance_recovers_correlated_coils():
    colouring = np.diag([3, 12, 3, 5]) + 2j * np.eye(4, k=1)
    samples = torch.from_numpy(make_kspace(colouring=colouring))
    covariance = estimate_noise_covariance(samples, samples.any(0)).numpy()
    assert relative_error(covariance, 1e-12 * colouring @ colouring.conj().T) < 0.15


@pytest.mark.parametrize("noise_gain", [1, 40])
def test_espirit_finds_one_set_without_folding(noise_gain):
    maps = simulate_coil_maps(6, 64, 64)
    samples = torch.from_numpy(make_kspace(LINES, maps.numpy() * HEAD, noise_gain * np.eye(6)))
    (actual,) = estimate_espirit_maps(samples, find_calibration_region(samples.any(0)), noise_gain * 1e-6)
    assert (actual.conj() * maps).sum(0).abs()[PHANTOM > 0.1].mean() > 0.9
