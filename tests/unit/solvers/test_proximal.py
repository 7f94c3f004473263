import numpy as np
import pytest
import scipy.optimize
import scipy.signal
import skimage.restoration
import torch
from helpers import dense_matrix

from acdc_exp.core.random import BatchGenerator
from acdc_exp.likelihoods import ColouredGaussian, PoissonGaussian, WhiteGaussian
from acdc_exp.operators import Convolution, Downsampling, GaussianBlur, Identity
from acdc_exp.operators.circular import CircularConvolution
from acdc_exp.operators.unframed import UnframedConvolution, UnframedGaussianBlur
from acdc_exp.operators.volume import VolumeConvolution
from acdc_exp.solvers.base import Problem
from acdc_exp.solvers.poisson import build_poisson_prox
from acdc_exp.solvers.richardson_lucy import richardson_lucy

SHAPE, KERNEL = (1, 1, 8, 10), torch.tensor([[1.0, 2, 0], [0, 3, 4], [1, 0, 5]]) / 16
OPERATORS = {
    "identity": Identity,
    "sr": lambda: Downsampling(SHAPE, 2),
    "gaussian": lambda: GaussianBlur(SHAPE, 1.0, 5),
    "convolution": lambda: Convolution(SHAPE, KERNEL),
    "valid": lambda: UnframedConvolution(SHAPE, KERNEL),
    "valid_gaussian": lambda: UnframedGaussianBlur(SHAPE, 0.7),
}


@pytest.mark.parametrize("likelihood", [WhiteGaussian(0.1), ColouredGaussian(0.1, 0.4)], ids=["white", "coloured"])
@pytest.mark.parametrize("name", OPERATORS)
def test_weighted_prox_equals_a_dense_solve(name, likelihood):
    operator = OPERATORS[name]()
    v = torch.randn(operator.shape or SHAPE)
    y = torch.randn_like(operator(v))
    weights = (2 * torch.rand_like(y) - 0.5).clamp(0, 1)
    matrix, root = dense_matrix(operator, v.shape[1:]), weights.flatten().double().sqrt().diag()
    is_white = isinstance(likelihood, WhiteGaussian)
    precision = root @ dense_matrix(torch.clone if is_white else likelihood.precision(y), y.shape[1:]) @ root
    expected = torch.linalg.solve(
        matrix.T @ precision @ matrix + 0.05 * torch.eye(v.numel()),
        matrix.T @ precision @ y.flatten().double() + 0.05 * v.flatten(),
    )
    problem = Problem(y, operator, likelihood, v.shape, weights=weights)
    x = problem.prox(v, 0.05)
    assert (x.flatten() - expected).norm() < 0.02 * expected.norm()
    assert (problem.gradient(x) + 0.05 * (x - v)).norm() < 0.01 * problem.gradient(v).norm()


def test_volume_convolution_equals_scipy_and_has_its_adjoint():
    psf = torch.rand(3, 2, 4)
    operator = VolumeConvolution((1, 4, 5, 6), psf)
    x, y = torch.randn(operator.shape), torch.randn(1, 4, 5, 6)
    np.testing.assert_allclose(operator(x)[0], scipy.signal.convolve(x[0], psf, "valid")[:4, :5, :6], atol=1e-4)
    assert float((operator(x) * y).sum()) == pytest.approx(float((x * operator.adjoint(y)).sum()), abs=1e-3)


def test_poisson_prox_equals_a_bounded_minimiser():
    psf = torch.rand(2, 2, 2)
    operator, likelihood = VolumeConvolution((1, 3, 3, 3), psf / psf.sum()), PoissonGaussian(0.1, photons=50)
    v, y, weights = torch.randn(operator.shape), torch.rand(1, 3, 3, 3) - 1, (torch.rand(1, 3, 3, 3) > 0.2).float()
    matrix, mask = dense_matrix(operator, v.shape[1:]).numpy(), weights.flatten().numpy()
    counts, centre = 25 * (y.flatten().numpy() + 1) + 6.25, v.flatten().numpy()  # read noise is 2.5 counts

    def compute_cost(x):
        mean = 25 * matrix @ (x + 1) + 6.25
        return mask @ (mean - counts * np.log(mean)) + 0.1 / likelihood.variance / 2 * np.sum((x - centre) ** 2)

    expected = scipy.optimize.minimize(compute_cost, np.zeros(v.numel()), bounds=v.numel() * [(-1, None)], tol=1e-13).x
    x = build_poisson_prox(operator, likelihood, y, weights, steps=300)(v, 0.1, 0 * v)
    np.testing.assert_allclose(x.flatten(), expected, atol=5e-3)


def test_richardson_lucy_equals_scikit_image_away_from_the_border():
    truth = torch.rand(1, 1, 48, 48)
    operator = CircularConvolution(truth.shape, KERNEL)
    y = operator(truth)
    problem = Problem(y - 1, operator, WhiteGaussian(0), truth.shape)
    *_, state = richardson_lucy(problem, None, BatchGenerator([0]), steps=6)
    expected = skimage.restoration.richardson_lucy(y[0, 0].numpy(), KERNEL.numpy(), 6, clip=False)
    np.testing.assert_allclose(state.estimate[0, 0, 14:-14, 14:-14] + 1, expected[14:-14, 14:-14], atol=1e-4)
