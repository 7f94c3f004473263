"""PnP-PGD with an MMSE denoiser and unit step (Pritchard and Parhi, arXiv 2510.27211), in float64."""

import copy
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import cast

import torch
from torch import Tensor

from acdc_exp.core.errors import NotApplicable
from acdc_exp.core.optimize import LinearMap
from acdc_exp.core.tensors import dot
from acdc_exp.denoisers import Mmse
from acdc_exp.operators import LinearOperator
from acdc_exp.operators.ct import CTProjector, apply_ramp_filter
from acdc_exp.solvers.base import Problem, State, is_quadratic, require
from acdc_exp.solvers.certificate import Certifier, Iterate

RESCALED_NORM = 0.99


def _get_residual_filter(problem: Problem, denoiser: Mmse) -> LinearMap | None:
    is_sinogram = isinstance(problem.operator, CTProjector)
    return partial(apply_ramp_filter, cutoff=None) if denoiser.equalise and is_sinogram else None


def _compute_lipschitz(problem: Problem, residual_filter: LinearMap | None) -> Tensor:
    operator = cast(LinearOperator, problem.operator)
    norm = (
        operator.compute_squared_norm(problem.zeros())
        if residual_filter is None
        else operator.compute_weighted_norm(problem.zeros()[:1], residual_filter)
    )
    return norm + problem.y.new_zeros((), dtype=torch.float64)


@require("a linear operator", is_quadratic)
def mmse_pgd(problem: Problem, denoiser: Mmse, steps: int) -> Iterator[State]:
    """`steps` iterations, each with the row of `Certifier` as its trace."""
    # Computed at the first state, unless the check below needs it.
    get_lipschitz = cache(partial(_compute_lipschitz, problem, _get_residual_filter(problem, denoiser)))
    if not (denoiser.rescale or _get_residual_filter(problem, denoiser)) and (largest := get_lipschitz().max()) >= 1:
        raise NotApplicable(f"with denoiser.rescale=false, pgd needs ‖A‖² below 1, not {largest:.3f}")
    return _iterate_pgd(problem, denoiser, steps, get_lipschitz)


def _iterate_pgd(problem: Problem, denoiser: Mmse, steps: int, get_lipschitz: Callable[[], Tensor]) -> Iterator[State]:
    """The rates need L = ‖A‖² < 1. Another step size would minimise another objective, so A and y shrink together."""
    lipschitz, residual_filter = get_lipschitz(), _get_residual_filter(problem, denoiser)
    weight = torch.where(lipschitz < (residual_filter is None), 1, RESCALED_NORM**2 / lipschitz)
    operator, y = cast(LinearOperator, copy.deepcopy(problem.operator)).double(), problem.y.double()

    def evaluate_data_term(x: Tensor) -> tuple[Tensor, Tensor]:
        residual = operator(x) - y
        filtered = residual if residual_filter is None else residual_filter(residual)
        return weight * dot(residual, filtered) / 2, weight * operator.adjoint(filtered)

    x = problem.first_guess().double()
    gradient, certify = evaluate_data_term(x)[1], Certifier(weight * lipschitz, x)
    for k in range(steps):
        z = x - gradient
        x, potential = denoiser.with_potential(z)
        data_fidelity, gradient = evaluate_data_term(x)
        yield State(x.float(), (k + 1) / steps, certify(Iterate(z, x, potential, data_fidelity, gradient)))
