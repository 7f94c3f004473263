import torch
from helpers import dense_matrix, photographs

from acdc_exp.likelihoods import WhiteGaussian
from acdc_exp.operators import GaussianBlur
from acdc_exp.solvers.base import Problem
from acdc_exp.training.unrolled import DifferentiableProblem


def test_implicit_prox_gradient_matches_a_dense_solve():
    y = photographs(6, 6)[:1, :1]
    problem = Problem(y, GaussianBlur(y.shape, 1.0, 5), WhiteGaussian(0.05), y.shape)
    v, weight, probe = torch.randn(1, 1, 6, 6).requires_grad_(), torch.tensor(0.3).requires_grad_(), torch.randn(36)
    matrix = dense_matrix(problem.operator, (1, 6, 6)).float()
    dense = torch.linalg.solve(
        matrix.T @ matrix + weight * torch.eye(36), matrix.T @ problem.y.flatten() + weight * v.flatten()
    )
    ours = DifferentiableProblem(problem.y, problem.operator, problem.likelihood, problem.shape).prox(v, weight)
    actual, expected = (torch.autograd.grad(x.flatten() @ probe, (v, weight)) for x in (ours, dense))
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)
