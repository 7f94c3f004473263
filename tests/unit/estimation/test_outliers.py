import numpy as np
import pytest
import skimage.data
import torch

from acdc_exp.estimation.outliers import find_outliers

SCENE = torch.from_numpy(skimage.data.chelsea()[60:188, 140:268] / 127.5 - 1).float().permute(2, 0, 1)


@pytest.mark.parametrize("fraction", [0.002, 0.05, 0.3])
def test_find_outliers_finds_salt_and_pepper(fraction):
    draws = torch.rand_like(SCENE)
    image = torch.where(draws < fraction, (draws - fraction / 2).sign(), SCENE + 0.01 * torch.randn_like(SCENE))
    is_outlier = find_outliers(image)
    assert is_outlier[(image - SCENE).abs() > 0.4].float().mean() > 0.98
    assert is_outlier[draws >= fraction].float().mean() < 0.002


def test_find_outliers_finds_a_single_hot_pixel_in_one_channel():
    image = SCENE + 0.05 * torch.randn_like(SCENE)
    image[1, 0, 77] = 50
    assert find_outliers(image).nonzero().tolist() == [[1, 0, 77]]


@pytest.mark.parametrize("fwhm", [1.3, 2, 4])
def test_find_outliers_keeps_point_sources(fwhm):
    rng, rows, columns = np.random.default_rng(0), *np.indices((100, 100))
    image = rng.standard_normal((100, 100))
    for row, column in 10 + 20 * np.indices((5, 5)).reshape(2, -1).T + rng.uniform(-0.5, 0.5, (25, 2)):
        image += 10 ** rng.uniform(1, 4) * 0.5 ** (4 * ((rows - row) ** 2 + (columns - column) ** 2) / fwhm**2)
    assert not find_outliers(torch.from_numpy(image).float()[None]).any()


def test_find_outliers_keeps_noise_and_drawn_dots():
    drawing = torch.ones(1, 40, 40)
    drawing[:, 3::6, 3::6] = -1
    assert not find_outliers(drawing).any() and not find_outliers(torch.randn(3, 300, 300)).any()
