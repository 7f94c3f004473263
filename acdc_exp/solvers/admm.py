"""Plug-and-play ADMM (Shrestha and Fu, ICLR 2026), with the adaptive penalty of Chan et al. (2016)."""

from collections.abc import Iterator, Sequence

import torch

from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import BatchScalar, rms
from acdc_exp.denoisers import MakeDenoiser
from acdc_exp.likelihoods import JpegNoise, StructuredGaussian
from acdc_exp.operators import Identity
from acdc_exp.priors.condition import Condition
from acdc_exp.priors.wrappers import ConditionedPrior, WrappedPrior, cycle_transforms
from acdc_exp.solvers.base import Problem, State, clip
from acdc_exp.solvers.phase_initialisation import search_initial_estimate
from acdc_exp.solvers.resolve_schedule import resolve_schedule
from acdc_exp.solvers.schedule import Schedule
from acdc_exp.solvers.x_update import Term, apply_final_step, x_update


def _condition_on_noise(prior: WrappedPrior, problem: Problem, schedule: Schedule) -> WrappedPrior:
    """Where denoising is a single call, what that call sees is the measurement's own noise."""
    noise, y = problem.likelihood, problem.y
    if not isinstance(problem.operator, Identity) or schedule.levels.count != 1:
        return prior
    if isinstance(noise, JpegNoise) and "jpeg" in prior.spec.conditions:
        return ConditionedPrior(prior, is_jpeg=True)
    if isinstance(noise, StructuredGaussian) and "real_noise" in prior.spec.conditions:
        spectrum, gain = (noise.get_band_stds() / noise.variance**0.5).to(y).expand(len(y), -1, -1), noise.gain(y)
        return ConditionedPrior(prior, noise_spectrum=spectrum, noise_gain=torch.ones_like(y) if gain is None else gain)
    return prior


def admm(
    problem: Problem,
    prior: WrappedPrior,
    noise: BatchGenerator,
    *,
    schedule: Schedule,
    denoiser: MakeDenoiser,
    terms: Sequence[Term] = (),
) -> Iterator[State]:
    problem = search_initial_estimate(problem, prior, noise, schedule)
    equivariant = cycle_transforms(prior) if schedule.finish.turns else prior
    denoise = denoiser(_condition_on_noise(equivariant, problem, schedule), noise, schedule.corrections)
    start, steps, final_rho = resolve_schedule(schedule, problem, prior.spec)
    coupling = schedule.coupling
    if start is None:
        x, z, u = (0.01 * noise.like(problem.zeros()) for _ in range(3))
        u = problem.zeros() if coupling.dual_step == 0 else u
    else:
        x, z, u = start, start, problem.zeros()
    rho_scale = z.new_ones(len(z), 1, 1, 1)  # what adaptation has made of ρ, per image
    change = torch.inf * rho_scale
    estimate = z

    for k, (sigma, penalty, dual_step, ac_noise, averaging_weight, features) in enumerate(steps, 1):
        rho = rho_scale * penalty
        last_x, last_z, last_change = x, z, change

        x = x_update(problem, schedule, z - u, rho, x, terms)
        z = clip(denoise(x + u, sigma, ac_noise, Condition(solver_features=features)))
        gap = x - z
        u = u + dual_step * gap

        primal, z_step = rms(gap), rms(z - last_z)
        change = rms(x - last_x) + z_step + dual_step * primal
        if coupling.rho_growth > 1:
            growth = torch.where(change >= coupling.rho_threshold * last_change, coupling.rho_growth, 1.0)
            rho_scale, u = rho_scale * growth, u / growth

        estimate = estimate.lerp(z, averaging_weight)
        if k == len(steps):
            estimate = apply_final_step(estimate, final_rho, problem, prior, schedule, terms)
        trace: dict[str, BatchScalar] = {
            "sigma": sigma,
            "rho": rho,
            "primal_residual": primal,
            "dual_residual": rho * z_step,
            "change": change,
        }
        yield State(estimate, k / len(steps), trace, getattr(denoise, "stages", {}))
