"""Priors, noise sources and closed forms for the tests of solvers."""

import torch
from helpers import dense_matrix

from acdc_exp.core.random import BatchGenerator
from acdc_exp.likelihoods import WhiteGaussian
from acdc_exp.operators import Inpainting, Operator
from acdc_exp.solvers.base import Problem

REFERENCE_SHAPE = (1, 3, 2, 2)
REFERENCE_GAINS = torch.tensor([1, 0, 0.5, 1, 0.1, 1, 0, 0, 0.8, 0.2, 1, 0]).view(REFERENCE_SHAPE)


class OnesGenerator(BatchGenerator):
    def __init__(self):
        super().__init__([0])

    def like(self, x):
        return torch.ones_like(x)


def posterior_mean(problem, prior_std):
    """Under the prior N(0, prior_std²), for one image."""
    matrix = dense_matrix(problem.operator, problem.shape[1:])
    normal = matrix.T @ matrix + (problem.noise_std / prior_std) ** 2 * torch.eye(matrix.shape[1])
    return torch.linalg.solve(normal, matrix.T @ problem.y.flatten().double()).float().view(problem.shape)


def denoise_coupled(x, sigma):
    """A nonlinear denoiser whose Jacobian is neither diagonal nor symmetric."""
    return 0.09 / (0.09 + sigma**2) * (x + 0.3 * sigma * torch.tanh(x.roll(1, 1)))


class Cubic(Operator):
    def forward(self, x):
        return x + x**3


def make_reference_problem(noise_std, is_linear=True):
    """The problem of `authors_outputs.json`: a diagonal operator with a null space, or a pointwise cubic."""
    operator = Inpainting(REFERENCE_GAINS) if is_linear else Cubic()
    y = operator(0.5 * torch.arange(12.0).cos().view(REFERENCE_SHAPE))
    return Problem(y, operator, WhiteGaussian(noise_std), REFERENCE_SHAPE)
