"""The data step of the splitting solvers."""

from collections.abc import Callable, Sequence

from torch import Tensor

from acdc_exp.core.optimize import lbfgs
from acdc_exp.core.tensors import BatchScalar, sum_per_image
from acdc_exp.priors.base import Denoise
from acdc_exp.solvers.base import Problem, clip
from acdc_exp.solvers.schedule import Schedule

TERM_STEPS = 10
Term = Callable[[Tensor], Tensor]  # a differentiable cost of each image, as (B, 1, 1, 1)


def x_update(
    problem: Problem, schedule: Schedule, v: Tensor, rho: BatchScalar, start: Tensor, terms: Sequence[Term] = ()
) -> Tensor:
    """argmin_x −log p(y | x) + (ρ/2)‖x − v‖² + ρ·Σ terms(x), from `start` if it takes steps."""
    variance = problem.noise_variance

    def objective(x: Tensor) -> Tensor:
        penalty = sum((term(x) for term in terms), sum_per_image((x - v).square()) / 2)
        return problem.misfit(x) / variance + rho * penalty

    if schedule.coupling.x_update == "adam" or problem.data_prox is None:
        return schedule.coupling.adam.minimise(objective, start)
    x = problem.prox(v, rho * variance, start)
    return lbfgs(objective, x, steps=TERM_STEPS, curvature=rho + problem.operator.curvature / variance) if terms else x


def apply_final_step(
    z: Tensor,
    final_rho: BatchScalar | None,
    problem: Problem,
    prior: Denoise,
    schedule: Schedule,
    terms: Sequence[Term] = (),
) -> Tensor:
    """A learned ending is one more x-update. Polishing puts the measured pixels back and denoises them."""
    if final_rho is not None:
        return clip(x_update(problem, schedule, z, final_rho, z, terms))
    if schedule.finish.polish:
        return clip(prior(x_update(problem, schedule, z, 1.0, z, terms), problem.noise_variance**0.5))
    return z
