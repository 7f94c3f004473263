"""Half-quadratic splitting: ADMM without the dual variable."""

from collections.abc import Iterator, Sequence

from acdc_exp.core.random import BatchGenerator
from acdc_exp.denoisers import MakeDenoiser
from acdc_exp.priors.wrappers import WrappedPrior
from acdc_exp.solvers.admm import admm
from acdc_exp.solvers.base import Problem, State
from acdc_exp.solvers.schedule import Schedule
from acdc_exp.solvers.x_update import Term


def hqs(
    problem: Problem,
    prior: WrappedPrior,
    noise: BatchGenerator,
    *,
    schedule: Schedule,
    denoiser: MakeDenoiser,
    terms: Sequence[Term] = (),
) -> Iterator[State]:
    return admm(problem, prior, noise, schedule=schedule.changed(dual_step=0), denoiser=denoiser, terms=terms)
