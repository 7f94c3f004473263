"""The baselines of tomography and MRI, for any linear operator: least squares, and total variation."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from acdc_exp.core.constraints import NonNegative, Positive, PositiveInt
from acdc_exp.core.optimize import conjugate_gradients
from acdc_exp.core.random import BatchGenerator
from acdc_exp.operators import LinearOperator
from acdc_exp.priors.base import Denoise
from acdc_exp.solvers.base import Problem, State, is_quadratic, require

THRESHOLD, DUAL_STEPS = 0.03, 10  # of the inner denoising, which sets ADMM's penalty


@require("a linear operator", is_quadratic)
def least_squares(
    problem: Problem, prior: Denoise, noise: BatchGenerator, *, steps: PositiveInt, weight: NonNegative
) -> Iterator[State]:
    """Conjugate gradients from the first guess, with weight·‖A‖²·‖x − guess‖² added. In MRI it is CG-SENSE."""
    operator, x = problem.operator, problem.first_guess()
    assert isinstance(operator, LinearOperator)
    step = conjugate_gradients(
        lambda step: operator.adjoint(operator(step)) + weight * operator.curvature * step,
        -operator.gradient(x, problem.y),
        lambda residual: residual,
        steps=steps,
        tolerance=0,
    )
    yield State(x + step, 1, {})


def _compute_gradients(x: Tensor) -> Tensor:
    return torch.stack([F.pad(x.diff(dim=2), (0, 0, 0, 1)), F.pad(x.diff(dim=3), (0, 1))])


def _compute_divergence(field: Tensor) -> Tensor:
    return F.pad(field[0], (0, 0, 1, 0)).diff(dim=2) + F.pad(field[1], (1, 0)).diff(dim=3)


@require("a linear operator", is_quadratic)
def total_variation(
    problem: Problem, prior: Denoise, noise: BatchGenerator, *, steps: PositiveInt, weight: Positive
) -> Iterator[State]:
    """−log p(y | x) + weight·TV(x), isotropic and joint over the channels, by ADMM and Chambolle's projection."""
    x = z = problem.get_filled_initial_estimate()
    u, field = torch.zeros_like(x), torch.zeros_like(_compute_gradients(x))
    for k in range(steps):
        x = problem.prox(z - u, weight / THRESHOLD * problem.noise_variance, x)
        for _ in range(DUAL_STEPS):
            field = field + _compute_gradients(_compute_divergence(field) + (x + u) / THRESHOLD) / 4.2
            field = field / field.square().sum((0, 2), True).sqrt().clamp(min=1)
        z = x + u + THRESHOLD * _compute_divergence(field)
        u = u + x - z
        yield State(z, (k + 1) / steps, {})
