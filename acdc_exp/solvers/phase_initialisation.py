"""Choosing among candidate solutions without ground truth, and with that a start for an ambiguous operator."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import torch
from torch import Tensor

from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import dot
from acdc_exp.denoisers.acdc import AcDc, Corrections
from acdc_exp.operators.base import AmbiguousOperator
from acdc_exp.priors.base import Denoise
from acdc_exp.priors.wrappers import WrappedPrior, cycle_transforms
from acdc_exp.solvers.base import Problem, clip
from acdc_exp.solvers.schedule import Schedule, get_running_mean_weight

QUICK_ENERGY_SIGMAS = (0.1, 0.2, 0.35)
FULL_ENERGY_SIGMAS = 2 * (0.1, 0.2, 0.3, 0.4, 0.5, 0.7)  # up and down show best around 0.4
PRIOR_ENERGY_WEIGHT = 2.5
TEMPERATURE = 0.01  # for each pixel and channel: costs that differ by about this much are equally good


class SearchSettings(NamedTuple):
    length: float  # as a fraction of the schedule's
    sigmas: tuple[float, float]
    normalised_penalty: float  # ρσ²
    ac_noise: float
    dual_step: float
    dual_kept: float
    reflection: float  # of the dual, in the field that is projected: 1 is Douglas-Rachford, which never rests
    averaged: float  # the last fraction of the iterates


EXPLORATION = SearchSettings(1, (0.4, 0.25), 1.0, 0.9, 1.2, 1.0, 0.4, 0.3)
REFINEMENT = SearchSettings(0.2, (0.22, 0.22), 0.6, 0.5, 0.75, 0.92, 0.08, 0.6)


def _build_cost_function(
    problem: Problem, prior: Denoise, noise: BatchGenerator, sigmas: Iterable[float]
) -> Callable[[Tensor], Tensor]:
    """The cost of images: misfit plus weighted denoising error, which is part of a bound on −log p(x).

    Wrong solutions of a phase retrieval fit y as well as the right one, so the misfit alone cannot choose.
    """
    probes = [(sigma, noise.like(problem.zeros())) for sigma in sigmas]  # the same for all candidates

    def cost(x: Tensor) -> Tensor:
        errors = ((prior(x + sigma * n, sigma) - x) / sigma for sigma, n in probes)
        energy = sum(dot(error, error) for error in errors) / len(probes)
        misfit = problem.misfit(x) / problem.noise_variance
        return (misfit + PRIOR_ENERGY_WEIGHT * energy).nan_to_num(torch.inf)

    return cost


def _select_min_cost(images: Tensor, costs: Tensor) -> Tensor:
    """Along the first axis, for each image of the batch alone."""
    return images.take_along_dim(costs.argmin(0, keepdim=True), 0)[0]


def select_best_candidate(
    problem: Problem, prior: Denoise, noise: BatchGenerator, candidates: Iterable[Tensor]
) -> Tensor:
    images, cost = list(candidates), _build_cost_function(problem, prior, noise, FULL_ENERGY_SIGMAS)
    return _select_min_cost(torch.stack(images), torch.stack([cost(x) for x in images]))


def align_twin_images(operator: AmbiguousOperator, images: Iterable[Tensor], model: Tensor) -> Tensor:
    """Each image or its twin, whichever is nearer to the model: the mean of the two would be neither."""
    return torch.stack([torch.where(dot(operator.get_twin(x) - x, model) > 0, operator.get_twin(x), x) for x in images])


def compute_consensus(operator: AmbiguousOperator, images: Tensor, costs: Tensor) -> Tensor:
    """The mean of the candidates that are nearly as cheap as the cheapest."""
    weights = (-costs / (TEMPERATURE * images[0, 0].numel())).softmax(0)
    return (weights * align_twin_images(operator, images, _select_min_cost(images, costs))).sum(0)


def _run_noisy_admm(
    problem: Problem,
    projected: Callable[[Tensor], Tensor],
    prior: WrappedPrior,
    noise: BatchGenerator,
    length: int,
    z: Tensor,
    settings: SearchSettings,
) -> Tensor:
    """Noisy ADMM in the operator's wider space. There the dual also pushes the phases, out of shallow minima."""
    operator, variance = cast(AmbiguousOperator, problem.operator), problem.noise_variance
    steps = max(round(settings.length * length), 1)
    corrector, averaged = AcDc(prior, noise, Corrections(antithetic=True)), steps - int((1 - settings.averaged) * steps)
    (first, last), field = settings.sigmas, operator.embed_image(z)
    u, mean = torch.zeros_like(field), z
    for k in range(steps):
        sigma = first * (last / first) ** (k / steps)
        weight = settings.normalised_penalty * variance / sigma**2
        x = projected(field - settings.reflection * u).lerp(field - u, weight / (weight + operator.curvature))
        z = clip(prior(corrector.auto_correct(operator.extract_image(x + u), sigma, settings.ac_noise), sigma))
        field = operator.embed_image(z)
        u = settings.dual_kept * u + settings.dual_step * (x - field)
        mean = mean.lerp(z, get_running_mean_weight(k, steps, averaged))
    return mean


def search_initial_estimate(
    problem: Problem, prior: WrappedPrior, noise: BatchGenerator, schedule: Schedule
) -> Problem:
    """Walks from rough solutions give candidates. Their consensus is then tried against its twin."""
    operator = problem.operator
    if not (schedule.start.starts and isinstance(operator, AmbiguousOperator)):
        return problem
    projected = operator.build_projection(problem.y, problem.noise_variance**0.5)
    run_admm = partial(_run_noisy_admm, problem, projected, cycle_transforms(prior), noise, schedule.levels.anneal)
    guesses = operator.find_rough_solutions(problem.y, noise, schedule.start.starts)
    images = [run_admm(run_admm(x, EXPLORATION), REFINEMENT) for x in guesses * (1 + schedule.start.generations)]
    cost = _build_cost_function(problem, prior, noise, QUICK_ENERGY_SIGMAS)
    best = compute_consensus(operator, torch.stack(images), torch.stack([cost(x) for x in images]))
    # A walk flatters the way up that it was given, so the two ways are judged on a mean of both.
    mean = (run_admm(best, REFINEMENT) + operator.get_twin(run_admm(operator.get_twin(best), REFINEMENT))) / 2
    return replace(problem, guess=select_best_candidate(problem, prior, noise, [mean, operator.get_twin(mean)]))
