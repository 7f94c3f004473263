import numpy as np
import skimage.data
import skimage.io
import skimage.metrics
import skimage.restoration
import skimage.transform
import torch
from helpers import dense_matrix, photographs

import acdc_exp
from acdc_exp.operators import GaussianBlur, Identity


def test_total_variation_matches_scikit_image():
    y = photographs(16, 16)[:1, :1] / 2
    actual = acdc_exp.restore(y, Identity(), 0.1, baseline="tv", preset="published", settings={"baseline.steps": 200})
    expected = skimage.restoration.denoise_tv_chambolle(y[0, 0].numpy(), 0.1, eps=1e-9, max_num_iter=3000)
    np.testing.assert_allclose(actual[0, 0], expected, atol=3e-3)


def test_least_squares_matches_dense_solve():
    operator = GaussianBlur((1, 1, 8, 8), 1, 5)
    y, matrix = operator(photographs(8, 8)[:1, :1] / 2), dense_matrix(operator, (1, 8, 8)).float()
    step = torch.linalg.solve(matrix.T @ matrix + 0.01 * torch.eye(64), matrix.T @ (y - operator(y)).flatten())
    actual = acdc_exp.restore(y, operator, 0.01, baseline="cg", settings={"baseline.steps": 60})
    torch.testing.assert_close((actual - y).flatten(), step, atol=1e-3, rtol=0)
