import numpy as np
import pytest
import torch
from helpers import dense_matrix
from scan_helpers import (
    centred_fft,
)

from acdc_exp.operators import MRI


@pytest.mark.parametrize("set_count", [1, 2])
def test_mri_matches_numpy_fft_and_has_exact_adjoint(set_count):
    maps, mask = torch.randn(set_count, 3, 5, 6, dtype=torch.complex64), torch.rand(6) > 0.4
    operator, x = MRI(maps.squeeze(0), mask), torch.randn(1, set_count, 5, 6, dtype=torch.complex64)
    expected = centred_fft(np.einsum("schw,bshw->bchw", maps, x)) * mask.numpy()
    np.testing.assert_allclose(operator(x), expected, atol=1e-5)
    y, matrix = torch.randn(1, 6, 5, 6), dense_matrix(operator, (2 * set_count, 5, 6)).float()
    torch.testing.assert_close(operator.adjoint(y).flatten(), matrix.T @ y.flatten())
    assert torch.linalg.matrix_norm(matrix, 2) ** 2 <= operator.compute_squared_norm(x)


@pytest.mark.parametrize("mask", [[1, 0, 1, 1, 0, 0], [[1], [0], [1], [1], [0]], np.eye(5, 6), [1] * 6])
def test_mri_prox_matches_dense_solve(mask):
    torch.manual_seed(0)
    operator = MRI(torch.randn(3, 5, 6, dtype=torch.complex64) / 2, torch.tensor(mask))
    operator.prox_steps, v, y = 60, torch.randn(1, 2, 5, 6), operator(torch.randn(1, 2, 5, 6))
    matrix = dense_matrix(operator, (2, 5, 6)).float()
    expected = torch.linalg.solve(matrix.T @ matrix + 0.3 * torch.eye(60), matrix.T @ y.flatten() + 0.3 * v.flatten())
    torch.testing.assert_close(operator.prox(v, y, 0.3).flatten(), expected, atol=1e-4, rtol=0)
