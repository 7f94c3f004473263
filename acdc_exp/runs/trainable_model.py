"""What mode=train changes: a new network, an existing one, or only the schedule of a frozen prior."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from acdc_exp.config.job import Job
from acdc_exp.config.options import RunOptions
from acdc_exp.config.settings import bind_target, call
from acdc_exp.core.errors import UserError, get_first_line
from acdc_exp.priors.base import FunctionPrior, Prior, get_spec
from acdc_exp.priors.checkpoint import (
    PRIOR_FILE,
    SCHEDULE_FILE,
    load_schedule_network,
    save_prior,
    save_schedule_network,
)
from acdc_exp.priors.edm import CompactPrior
from acdc_exp.priors.schedule_network import ScheduleNetwork
from acdc_exp.training.batches import Objectives

CPU = torch.device("cpu")
# By the keys of `train`: the input that each trains, and its default where the network has that input.
CONDITIONS = {
    "through_solver": ("solver_features", 0.5),
    "real_noise": ("real_noise", 0.15),
    "jpeg": ("jpeg", 0.07),
}


@dataclass
class TrainableModel:
    prior: Prior
    is_frozen: bool

    @property
    def trained(self) -> nn.Module:
        return self.prior.schedule_network if self.is_frozen and self.prior.schedule_network else self.prior

    def with_weights(self, weights: nn.Module) -> Prior:
        """The prior with a version of the trained part."""
        if isinstance(weights, ScheduleNetwork):
            self.prior.schedule_network = weights
        return weights if isinstance(weights, Prior) else self.prior

    def save(self, directory: Path, weights: nn.Module, training: dict[str, Any]) -> None:
        if isinstance(weights, ScheduleNetwork):
            save_schedule_network(directory / SCHEDULE_FILE, weights, training)
        else:
            save_prior(directory / PRIOR_FILE, self.with_weights(weights), training)

    def format_usage(self, directory: Path) -> str:
        if self.is_frozen:
            return f"schedule.path={directory}"
        return f"{'denoiser=mmse ' if self.prior.fixed_sigma else ''}prior=compact prior.path={directory}"


def load_configured_prior(job: Job[RunOptions]) -> Prior:
    prior = bind_target(job.groups["prior"], "prior")()
    prior = prior if isinstance(prior, Prior) else FunctionPrior(prior)
    prior.weights = prior.compute_hash()
    return prior


@contextmanager
def _use_job_seed(job: Job[RunOptions]) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(job.options.seed)
        yield


def _build_network(job: Job[RunOptions], channels: int) -> Prior:
    try:
        with _use_job_seed(job):
            return call(bind_target(job.groups["network"], "network"), channels=channels)
    except (ValueError, TypeError, IndexError) as error:
        raise UserError(f"the network cannot be built: {get_first_line(error)}; check network.*") from error


def _resolve_objectives(objectives: Objectives, prior: Prior, is_frozen: bool) -> Objectives:
    """A null fraction is as the prior was trained, so that fine-tuning does not unlearn it."""
    values: dict[str, Any] = {}
    prior_conditions = prior.conditions | ({"solver_features"} if prior.schedule_network is not None else set())
    configured = {key: value for key in CONDITIONS if (value := getattr(objectives, key)) is not None}
    remainder = 1.0 - sum(configured.values())
    for key, (condition, default) in CONDITIONS.items():
        if key not in configured:
            default = float(key == "through_solver") if is_frozen else default * (condition in prior_conditions)
            values[key] = max(min(default, remainder), 0)
            remainder -= values[key]
    objectives = replace(objectives, **values)
    if remainder < -1e-6 or (is_frozen and objectives.through_solver != 1):
        raise UserError(
            "train.through_solver, train.real_noise and train.jpeg add up to at most 1, "
            "and network=frozen needs train.through_solver=1"
        )
    return objectives


def build_trainable_model(
    job: Job[RunOptions], existing: Prior | None, channels: int, objectives: Objectives
) -> tuple[TrainableModel, Objectives]:
    is_frozen = job.name("network") == "frozen"
    if job.name("network") == "widen":
        raise UserError("network=widen has been removed; use network=large, or network.widths with network=compact")
    prior = _build_network(job, channels) if existing is None or "_target_" in job.groups["network"] else existing
    if not (is_frozen or hasattr(prior, "architecture")):
        raise UserError(f"prior={job.name('prior')} cannot be fine-tuned; network=frozen learns a schedule for it")
    objectives = _resolve_objectives(objectives, prior, is_frozen)
    if prior.fixed_sigma and objectives.through_solver:
        raise UserError("a potential has one fixed noise level, so it cannot be trained through the solver")
    trained = {key: condition for key, (condition, _) in CONDITIONS.items() if getattr(objectives, key)}
    if isinstance(prior, CompactPrior) and not is_frozen:
        with _use_job_seed(job):
            prior = prior.with_conditions(list(trained.values()))
    elif unsupported := sorted(trained.keys() - {"through_solver"}):
        raise UserError(f"train.{unsupported[0]} needs a compact network that is not frozen; set it to 0")
    prior.schedule_network = (
        copy.deepcopy(load_schedule_network(get_spec(prior), None, CPU)) if objectives.through_solver else None
    )
    return TrainableModel(prior, is_frozen), objectives
