"""The mean of several runs of a solver, optionally blended with NL-Ridge."""

from collections.abc import Iterator
from itertools import cycle, islice

from torch import Tensor

from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import BatchScalar
from acdc_exp.denoisers.nl_ridge import denoise_nl_ridge
from acdc_exp.operators import Identity
from acdc_exp.priors.wrappers import EquivariantPrior, WrappedPrior
from acdc_exp.solvers.base import Problem, Solver, State, clip
from acdc_exp.solvers.schedule import Schedule
from acdc_exp.solvers.x_update import x_update

NL_RIDGE_RHO_FACTOR = 0.3  # of the last ρ


def _blend_nl_ridge(z: Tensor, rho: BatchScalar, schedule: Schedule, problem: Problem) -> Tensor:
    """NL-Ridge denoises y, or what a weakly regularised x-update recovers from it, with z as its pilot."""
    is_denoising = isinstance(problem.operator, Identity)
    noisy = problem.y if is_denoising else x_update(problem, schedule, z, NL_RIDGE_RHO_FACTOR * rho, z)
    return clip(z.lerp(denoise_nl_ridge(noisy, z), schedule.finish.similar))


def ensemble(
    solver: Solver, schedule: Schedule, problem: Problem, prior: WrappedPrior, noise: BatchGenerator
) -> Iterator[State]:
    finish = schedule.finish
    transforms = islice(cycle(prior.spec.symmetry_group if finish.turns else [0]), finish.chains)
    chains = [solver(problem, EquivariantPrior(prior, [index]), noise) for index in transforms]  # errors come now

    def states() -> Iterator[State]:
        mean = problem.zeros()
        for index, chain in enumerate(chains):
            for state in chain:
                estimate = mean.lerp(state.estimate, 1 / (index + 1))
                if index == len(chains) - 1 and state.done == 1 and finish.similar:
                    rho = state.trace.get("rho", 1 / problem.noise_variance)
                    estimate = _blend_nl_ridge(estimate, rho, schedule, problem)
                yield state._replace(estimate=estimate, done=(index + state.done) / len(chains))
            mean = estimate

    return states()
