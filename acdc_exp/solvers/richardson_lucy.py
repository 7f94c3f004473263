"""Richardson–Lucy deconvolution (Richardson 1972, Lucy 1974): EM for Poisson counts."""

from collections.abc import Iterator
from itertools import count, islice

import torch
from torch import Tensor

from acdc_exp.core.constraints import PositiveInt
from acdc_exp.core.random import BatchGenerator
from acdc_exp.operators import LinearOperator
from acdc_exp.priors.base import Denoise
from acdc_exp.solvers.base import Problem, State, require

MIN_INTENSITY = 1e-5
MIN_SENSITIVITY = 0.1  # Aᵀ1 tends to 0 outside the frame, where full steps would only fit noise


def iterate_richardson_lucy(
    operator: LinearOperator,
    intensity: Tensor,
    weights: Tensor | None = None,
    is_clipped: Tensor | None = None,
    is_accelerated: bool = False,
    start: Tensor | None = None,
) -> Iterator[Tensor]:
    """Non-negative estimates of x from `intensity` = A(x), without end.

    A sample of weight 0 is ignored, and a clipped one is only a lower bound. Acceleration is Nesterov's momentum on
    log x, which takes about the square root of the iterations.
    """
    intensity, weights = intensity.clamp(min=0), torch.ones_like(intensity) if weights is None else weights
    sensitivity = operator.adjoint(weights).clamp_(min=MIN_SENSITIVITY)
    x = start = (operator.first_guess(intensity) if start is None else start).clamp(min=MIN_INTENSITY)
    for k in count():
        error = intensity / operator(start).clamp_(min=MIN_INTENSITY) - 1
        if is_clipped is not None:
            error = torch.where(is_clipped, error.clamp(min=0), error)
        previous, x = x, (start * (1 + operator.adjoint(weights * error) / sensitivity)).clamp_(min=MIN_INTENSITY)
        start = x * (x / previous).clamp_(0.5, 2) ** (k / (k + 3)) if is_accelerated else x
        yield x


def _is_blur(problem: Problem) -> bool:
    return isinstance(problem.operator, LinearOperator) and problem.operator.task.endswith("blur")


@require("a linear blur", _is_blur)
def richardson_lucy(problem: Problem, prior: Denoise, noise: BatchGenerator, *, steps: PositiveInt) -> Iterator[State]:
    """Intensities are measured from black, which is −1. It starts from a constant image."""
    assert isinstance(problem.operator, LinearOperator)
    ones = problem.zeros() + 1
    estimates = iterate_richardson_lucy(
        problem.operator, problem.y + problem.operator(ones), problem.weights, start=ones
    )
    for k, x in enumerate(islice(estimates, steps), 1):
        yield State(x - 1, k / steps, {})
