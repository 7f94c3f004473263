"""DPIR: Zhang et al., "Plug-and-Play Image Restoration with Deep Denoiser Prior", TPAMI 2022."""

import math
from collections.abc import Iterator

import numpy as np

from acdc_exp.core.constraints import NonNegative, Positive, PositiveInt
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.symmetries import DIHEDRAL_GROUP
from acdc_exp.operators import Downsampling
from acdc_exp.priors.wrappers import EquivariantPrior, WrappedPrior
from acdc_exp.solvers.base import Problem, State, is_quadratic, require


def _get_scale_factor(problem: Problem) -> float:
    if isinstance(problem.operator, Downsampling):
        return problem.operator.factor
    return math.sqrt(math.prod(problem.shape) / problem.y.numel())


@require("a linear operator", is_quadratic)
def dpir(
    problem: Problem,
    prior: WrappedPrior,
    noise: BatchGenerator,
    *,
    steps: PositiveInt,
    weight: Positive,
    sigma_start: Positive,
    least_sigma: NonNegative | None,
    ensemble: bool,
) -> Iterator[State]:
    """σ falls geometrically from `sigma_start` to noise_std, or to `least_sigma` if that is higher.

    `least_sigma=None` is the authors' rule for super-resolution: the scale factor, on the scale [0, 255].
    """
    if least_sigma is None:
        least_sigma = _get_scale_factor(problem) / 127.5
    sigma_end = max(math.sqrt(problem.noise_variance), least_sigma)
    if ensemble and prior.spec.symmetry_group == DIHEDRAL_GROUP:
        prior = EquivariantPrior(prior, DIHEDRAL_GROUP)
    z = problem.get_filled_initial_estimate()
    for k, sigma in enumerate(np.geomspace(sigma_end, sigma_start, steps)[::-1].tolist()):
        x = problem.prox(z, weight * problem.noise_variance / sigma**2)
        z = prior(x, sigma)
        yield State(z, (k + 1) / steps, {"sigma": sigma})
