import numpy as np
import scipy.optimize
import torch
from torch.fft import rfft2

from acdc_exp.estimation.psf.periodic_grid import PeriodicGrid, solve_kernel


def test_kernel_solve_matches_dense_least_squares():
    grid, kernel = PeriodicGrid(torch.zeros(1, 1, 20, 24), 5), torch.rand(5, 5)
    sharp, noise = torch.randn(2, 1, 2, *grid.size)
    columns = [sharp.roll((down, across), (2, 3)).flatten() for down in range(-2, 3) for across in range(-2, 3)]
    matrix = torch.stack(columns, 1)
    blurred = (matrix @ (kernel.flatten() - 0.2)).view_as(sharp) + noise
    solution = solve_kernel(grid, rfft2(sharp), rfft2(blurred), kernel, 0, 100)
    np.testing.assert_allclose(solution.flatten(), scipy.optimize.nnls(matrix, blurred.flatten())[0], atol=1e-4)
