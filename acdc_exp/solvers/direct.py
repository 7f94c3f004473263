"""Reconstructions that ask no prior, as floors for the tables."""

from collections.abc import Iterator

from acdc_exp.core.constraints import Positive
from acdc_exp.core.random import BatchGenerator
from acdc_exp.operators.ct import CTProjector
from acdc_exp.priors.base import Denoise
from acdc_exp.solvers.base import Problem, State, require


def first_guess(problem: Problem, prior: Denoise, noise: BatchGenerator) -> Iterator[State]:
    yield State(problem.first_guess(), 1, {}, is_fitted=False)


@require("a sinogram", lambda problem: isinstance(problem.operator, CTProjector))
def fbp(problem: Problem, prior: Denoise, noise: BatchGenerator, *, cutoff: Positive | None) -> Iterator[State]:
    assert isinstance(problem.operator, CTProjector)
    yield State(problem.operator.filtered_back_projection(problem.y, cutoff), 1, {}, is_fitted=False)
