"""Unrolled training: a whole ADMM run, with gradients for its prior and its schedule."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import BatchScalar, divide_safely, dot, rms
from acdc_exp.priors.base import Denoise
from acdc_exp.priors.wrappers import wrap_prior
from acdc_exp.solvers.base import Problem, Solver, is_least_squares

FINITE_DIFFERENCE_RMS = 0.03  # the RMS of the step by which a proximal map is differentiated


def _apply_jacobian(direction: Tensor, problem: Problem, v: Tensor, weight: Tensor, x: Tensor) -> Tensor:
    """Of the proximal map at v, whose value is x."""
    if is_least_squares(problem):
        return problem.operator.prox(direction, torch.zeros_like(problem.y), weight)  # the map's linear part
    # Both ends are solved from x, so that the error of an iterative solve cancels.
    size = rms(direction) / FINITE_DIFFERENCE_RMS
    above, below = (Problem.prox(problem, v + sign * divide_safely(direction, size), weight, x) for sign in (1, -1))
    return size * (above - below) / 2


class _ImplicitProx(torch.autograd.Function):
    """A proximal map's Jacobian is symmetric, so one more solve gives the gradient, however the map is computed."""

    @staticmethod
    def forward(context: Any, v: Tensor, weight: Tensor, start: Tensor | None, problem: Problem) -> Tensor:
        x = Problem.prox(problem, v, weight, start)
        context.save_for_backward(v, weight, x)
        context.problem = problem
        return x

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None, None]:
        v, weight, x = context.saved_tensors
        gradient = _apply_jacobian(gradients[0], context.problem, v, weight, x)
        return gradient, dot(gradient, v - x) / weight, None, None


@dataclass(frozen=True)
class DifferentiableProblem(Problem):
    def prox(self, v: Tensor, weight: BatchScalar, start: Tensor | None = None) -> Tensor:
        weights = weight + v.new_zeros(len(v), 1, 1, 1)
        return _ImplicitProx.apply(v, weights, None if start is None else start.detach(), self)


class _SharedGenerator(BatchGenerator):
    """One random stream for all images, on their device."""

    def __init__(self, generator: torch.Generator) -> None:
        self.generator = generator

    def like(self, x: Tensor) -> Tensor:
        return x.new_empty(x.shape).normal_(generator=self.generator)


def solve_differentiably(solver: Solver, problem: Problem, prior: Denoise, generator: torch.Generator) -> Tensor:
    """The solver's last estimate (B, C, H, W), with gradients for the prior and its schedule network."""
    differentiable = DifferentiableProblem(problem.y, problem.operator, problem.likelihood, problem.shape)
    wrapped = wrap_prior(prior, problem.operator)
    (last,) = deque(solver(differentiable, wrapped, _SharedGenerator(generator)), 1)
    return last.estimate
