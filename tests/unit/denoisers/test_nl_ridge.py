"""Denoising from similar patches."""

import pytest
import torch
from helpers import photographs

from acdc_exp.core.random import BatchGenerator
from acdc_exp.denoisers import nl_ridge
from acdc_exp.denoisers.nl_ridge import combine_patches, denoise_nl_ridge, invert_matrices


def noisy(x, level=0.1):
    return x + level * BatchGenerator(range(len(x))).like(x)


def test_sweeps_give_the_inverse():
    factors = torch.randn(2, 5, 7, 4, dtype=torch.float64)
    matrices = factors @ factors.mT + torch.eye(7)
    torch.testing.assert_close(invert_matrices(matrices), torch.linalg.inv(matrices))


def test_the_mixing_is_the_ridge_regression_of_the_pilot_on_itself():
    pilot, noise = (x - x.mean(1, keepdim=True) for x in torch.randn(2, 6, 9, dtype=torch.float64))
    ridge = nl_ridge.RIDGE * noise.square().sum(1).mean()
    stacked = torch.cat([pilot.T, ridge.sqrt() * torch.eye(6)]), torch.cat([pilot.T, torch.zeros(6, 6)])
    mixing = torch.linalg.lstsq(*stacked).solution.T
    found, _ = combine_patches(pilot + noise + 0.5, pilot + 0.3)
    torch.testing.assert_close(found, mixing @ (pilot + noise) + 0.3, atol=1e-3, rtol=0)


def test_the_groups_are_those_of_a_plain_search():
    image, side, reach = torch.randn(1, 26, 41), nl_ridge.PATCH, nl_ridge.SEARCH
    padded = torch.nn.functional.pad(image, 4 * [reach], value=nl_ridge.OUTSIDE)
    patches = image[0].unfold(0, side, 1).unfold(1, side, 1)
    places = torch.cartesian_prod(*map(torch.arange, patches.shape[:2]))
    own = places[(places % nl_ridge.STRIDE == 0).all(1) & (places[:, 0] >= 10)]
    for place, found in zip(own, nl_ridge._find_nearest_patches(padded, 10, 3)[0], strict=True):
        near = places[((places - place).abs() <= reach).all(1)]
        distances = (patches[*near.T] - patches[*place]).square().sum((1, 2))
        rows, columns = near[distances.argsort()[: nl_ridge.GROUP]].T
        assert sorted(found) == sorted(41 * rows + columns)


@pytest.mark.parametrize("size", [(1, 1), (1, 300), (6, 200), (7, 21), (10, 11), (11, 11), (33, 47), (90, 12)])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_noiseless_image_is_unchanged_at_any_size(size, channels):
    for x in (torch.rand(2, channels, *size), torch.full((1, channels, *size), 0.3)):
        torch.testing.assert_close(denoise_nl_ridge(x, x), x, atol=0.01, rtol=0)


def test_neither_the_batch_nor_the_strips_change_the_result(monkeypatch):
    truth = photographs(40, 52)
    y, pilot = noisy(truth), noisy(truth, 0.02)
    together = denoise_nl_ridge(y, pilot)
    monkeypatch.setattr(nl_ridge, "CPU_GROUPS", 1)
    torch.testing.assert_close(denoise_nl_ridge(y[1:2], pilot[1:2]), together[1:2], atol=1e-4, rtol=0)


def test_diverged_pilot_stays_non_finite():
    assert denoise_nl_ridge(torch.rand(1, 3, 30, 30), torch.full((1, 3, 30, 30), torch.nan)).isnan().all()
