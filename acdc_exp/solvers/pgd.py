"""Plug-and-play proximal gradient descent."""

from collections.abc import Iterator

from acdc_exp.core.constraints import Positive
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import clamp_max, rms
from acdc_exp.denoisers import MakeDenoiser, Mmse
from acdc_exp.priors.wrappers import WrappedPrior
from acdc_exp.solvers.base import Problem, State, assume_white_noise, clip
from acdc_exp.solvers.mmse_pgd import mmse_pgd
from acdc_exp.solvers.phase_initialisation import search_initial_estimate
from acdc_exp.solvers.resolve_schedule import resolve_schedule
from acdc_exp.solvers.schedule import Schedule
from acdc_exp.solvers.x_update import apply_final_step


@assume_white_noise
def pgd(
    problem: Problem,
    prior: WrappedPrior,
    noise: BatchGenerator,
    *,
    schedule: Schedule,
    denoiser: MakeDenoiser,
    longest_step: Positive,
) -> Iterator[State]:
    denoise = denoiser(prior, noise, schedule.corrections)
    if isinstance(denoise, Mmse):
        return mmse_pgd(problem, denoise, schedule.levels.count)
    return _iterate_annealed(problem, prior, noise, schedule, denoiser, longest_step)


def _iterate_annealed(
    problem: Problem,
    prior: WrappedPrior,
    noise: BatchGenerator,
    schedule: Schedule,
    denoiser: MakeDenoiser,
    longest_step: float,
) -> Iterator[State]:
    """The step is the one that ρ implies, 1/(ρσ_n²), but at most `longest_step`/‖A‖², for stability."""
    problem = search_initial_estimate(problem, prior, noise, schedule)
    denoise = denoiser(prior, noise, schedule.corrections)
    start, steps, final_rho = resolve_schedule(schedule, problem, prior.spec)
    estimate = z = 0.01 * noise.like(problem.zeros()) if start is None else start
    for k, (sigma, rho, _, ac_noise, average_weight, _) in enumerate(steps, 1):
        step = clamp_max(1 / (rho * problem.noise_variance), longest_step / problem.operator.curvature)
        z, previous_z = clip(denoise(z - step * problem.gradient(z), sigma, ac_noise)), z
        estimate = estimate.lerp(z, average_weight)
        if k == len(steps):
            estimate = apply_final_step(estimate, final_rho, problem, prior, schedule)
        yield State(estimate, k / len(steps), {"sigma": sigma, "step": step, "change": rms(z - previous_z)})
