import pytest
import torch

from acdc_exp.core.random import BatchGenerator
from acdc_exp.theory import measure


def test_fit_residual_finds_tightest_bound():
    shifts = iter([0, 0.1, 0, 0, 0, 0])  # a denoiser that halves, and once adds an error
    fit = measure.fit_residual(lambda v: v / 2 + next(shifts), torch.randn(2, 1, 30, 30), 1, BatchGenerator([0, 1]))
    assert fit.delta == pytest.approx(3, rel=1e-3) and fit.epsilon == pytest.approx(0.5, abs=0.005)
    assert (fit.gaps <= fit.epsilon**2 * fit.distances + fit.delta**2 + 1e-4).all()
