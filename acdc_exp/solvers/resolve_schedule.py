"""A schedule made definite for one problem. What it leaves at null comes from the prior's schedule network."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from acdc_exp.core.tensors import BatchScalar, clamp_max, clamp_min
from acdc_exp.priors.checkpoint import load_schedule_network
from acdc_exp.priors.schedule_network import StepParameters, build_step_features
from acdc_exp.priors.spec import PriorSpec
from acdc_exp.solvers.base import Problem
from acdc_exp.solvers.problem_features import compute_problem_features
from acdc_exp.solvers.schedule import MIN_SIGMA, Schedule, SigmaSchedule


class Step(NamedTuple):
    sigma: BatchScalar
    rho: BatchScalar
    dual_step: BatchScalar
    ac_noise: BatchScalar
    averaging_weight: BatchScalar  # of this iterate in the result so far
    features: Tensor | None  # for `Condition.solver_features`, where σ is predicted


class ResolvedSchedule(NamedTuple):
    start: Tensor | None  # None: from noise
    steps: list[Step]
    final_rho: BatchScalar | None  # of a last x-update, which brings the result nearer to y


def _adjust_predicted_sigmas(levels: SigmaSchedule, predicted_values: Tensor, noise_std: float) -> list[BatchScalar]:
    """An end that the user has set pulls the curve with it."""
    done = torch.linspace(len(predicted_values) == 1, 1, len(predicted_values), device=predicted_values.device).view(
        -1, 1, 1, 1, 1
    )
    sigmas = levels.sigma_gain * predicted_values
    if levels.sigma_start is not None:
        sigmas = sigmas * (levels.sigma_start / sigmas[0]) ** (1 - done)
    if levels.sigma_end is not None:
        sigmas = sigmas * (levels.get_final_sigma(noise_std) / sigmas[-1]) ** done
    held = [clamp_min(sigmas[-1] * levels.decay**k, MIN_SIGMA) for k in range(levels.hold)]
    return [*sigmas[: levels.anneal], *held]


def resolve_schedule(schedule: Schedule, problem: Problem, spec: PriorSpec) -> ResolvedSchedule:
    levels, coupling, finish = schedule.levels, schedule.coupling, schedule.finish
    start = problem.get_filled_initial_estimate() if schedule.start.warm_start else None
    step_features: list[Tensor] = []
    if schedule.is_learned:
        guess, count = problem.get_filled_initial_estimate() if start is None else start, max(levels.anneal, 1)
        features, noise_level = compute_problem_features(replace(problem, weights=None), guess)
        predicted = load_schedule_network(spec, levels.path, guess.device)(features, noise_level, count)
        if levels.sigma_start is None and levels.sigma_end is None:
            step_features = list(build_step_features(features, count))[: levels.anneal]
    else:
        predicted = StepParameters(*torch.empty(len(StepParameters._fields), 0))
    if levels.sigma_start is None or levels.sigma_end is None:
        highest = spec.get_max_sigma(problem.shape[1])
        sigmas = [
            clamp_max(sigma, highest) for sigma in _adjust_predicted_sigmas(levels, predicted.sigma, problem.noise_std)
        ]
    else:
        sigmas = list(levels.sigmas(problem.noise_std))

    def step(k: int, sigma: BatchScalar) -> Step:
        def given(value: BatchScalar | None, predicted_values: Tensor) -> BatchScalar:
            return predicted_values[min(k, len(predicted_values) - 1)] if value is None else value

        return Step(
            sigma,
            coupling.rho_gain * given(None, predicted.normalised_penalty) / sigma**2
            if coupling.rho is None
            else coupling.penalty(sigma),
            given(coupling.dual_step, predicted.dual_step),
            given(schedule.corrections.ac_noise, predicted.ac_noise),
            given(finish.get_averaging_weight(k, len(sigmas)), predicted.averaging_weight) if k else 1,
            step_features[k] if k < len(step_features) else None,
        )

    final_rho = predicted.final_normalised_penalty[-1] / sigmas[-1] ** 2 if finish.polish is None else None
    return ResolvedSchedule(start, [step(k, sigma) for k, sigma in enumerate(sigmas)], final_rho)
