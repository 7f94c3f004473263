"""From a job's settings to its task, prior and method."""

from __future__ import annotations

import json
from dataclasses import fields
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from acdc_exp.config.presets import method_name, tuned_for
from acdc_exp.config.provenance import is_external
from acdc_exp.config.settings import (
    Settings,
    bind_target,
    build_from_settings,
    call,
    get_parameters,
    resolve_target,
    validate_settings,
    without,
)
from acdc_exp.core.devices import DTYPES
from acdc_exp.core.errors import UserError
from acdc_exp.core.weights import compute_weights_hash
from acdc_exp.engine.solve import Method
from acdc_exp.priors.base import Denoise, FunctionPrior, Prior
from acdc_exp.priors.wrappers.autocast import AutocastDenoiser
from acdc_exp.solvers.base import Solver
from acdc_exp.solvers.ensemble import ensemble
from acdc_exp.solvers.schedule import Schedule
from acdc_exp.tasks.base import OperatorTask, Task

if TYPE_CHECKING:  # these modules import this one, because `nfe` is fitted by running the solver
    from acdc_exp.config.job import Job
    from acdc_exp.config.options import MethodOptions


def build_task(settings: Settings) -> Task:
    if isinstance(target := resolve_target(settings, "task"), type) and issubclass(target, Task):
        return bind_target(settings, "task")()
    shared = {key: settings[key] for key in get_parameters(Task) if key in settings}
    return OperatorTask(
        make=partial(call, bind_target(settings, "task", ignore=tuple(shared))),
        **validate_settings(Task, shared, "task"),
    )


@lru_cache(maxsize=3)
def _load_prior(settings: str, modified: float, device: torch.device, precision: str, compiled: bool) -> Denoise:
    values = json.loads(settings)
    prior = bind_target(values, "prior")()
    if isinstance(prior, Prior):
        prior.choice, prior.weights = values["name"], prior.compute_hash()
        prior.move_to_device(device, DTYPES[precision])
        # A user's `forward` need not go through `to_network` and `apply_network`, which cast and compile.
        has_external_forward = is_external(type(prior).forward.__module__) or isinstance(prior, FunctionPrior)
        if has_external_forward and (compiled or precision != "fp32"):
            prior.forward = AutocastDenoiser(prior.forward, DTYPES[precision], compiled)
        elif compiled or device.type == "cuda":
            prior.accelerate(compiled)
        return prior
    if isinstance(prior, torch.nn.Module):
        prior = prior.to(device).eval()
    return AutocastDenoiser(prior, DTYPES[precision], compiled) if compiled or precision != "fp32" else prior


def load_prior(settings: Settings, device: torch.device, precision: str, compiled: bool = False) -> Denoise:
    """A sweep in one process loads each prior once."""
    path = Path(settings.get("path") or "/nonexistent")
    files = [path, *path.glob("*.safetensors"), *path.glob("*/*.safetensors")]
    modified = max((file.stat().st_mtime for file in files if file.is_file()), default=0)
    return _load_prior(json.dumps(settings, sort_keys=True), modified, device, precision, compiled)


def _reject_call(x: torch.Tensor, sigma: object) -> torch.Tensor:
    raise AssertionError("a method that is listed as needing no prior has called it")


def load_method_prior(job: Job[MethodOptions], device: torch.device, precision: str) -> Denoise:
    """Nothing is loaded or downloaded for a method that calls no prior."""
    return load_prior(job.groups["prior"], device, precision, job.options.compile) if job.uses_prior else _reject_call


def get_weights_hash(prior: Denoise) -> str | None:
    if isinstance(prior, AutocastDenoiser):
        return get_weights_hash(prior.denoiser)
    if isinstance(prior, Prior):
        return prior.weights
    return compute_weights_hash(prior) if isinstance(prior, torch.nn.Module) else None


def build_schedule(settings: Settings) -> Schedule:
    for key in without(settings, "name", "tuned_for", "search").keys() - Schedule.owners().keys():
        raise UserError(f"schedule.{key} is not a setting; remove it")
    parts: dict[str, Any] = {part.name: part.type for part in fields(Schedule)}
    return Schedule(**{name: build_from_settings(kind, settings, "schedule") for name, kind in parts.items()})


def build_solver(groups: dict[str, Settings], device: torch.device) -> Solver:
    solver = bind_target(groups["baseline"], "baseline", ignore=("tuned_for", "tuned_on", "search"))
    if "denoiser" in groups:
        solver = partial(solver, denoiser=bind_target(groups["denoiser"], "denoiser"))
    if "term" in groups:
        terms = call(bind_target(groups["term"], "term"), device=device)
        solver = partial(solver, terms=[terms] if callable(terms) else terms)
    if "schedule" in groups:
        schedule = build_schedule(groups["schedule"])
        solver = partial(solver, schedule=schedule)
        if schedule.finish.chains != 1 or schedule.finish.similar:
            return partial(ensemble, solver, schedule)
    return solver


def build_method(job: Job[MethodOptions], solver: Solver, prior: Denoise) -> Method:
    """Tuned values belong to one task and to one set of weights."""
    if job.uses_prior and not (get_weights_hash(prior) or "").startswith(tuned_for(job.groups) or ""):
        raise UserError(
            f"{method_name(job.groups)} has not been tuned for task={job.name('task')} with these weights; "
            "use mode=tune, or preset=published"
        )
    return Method(solver, prior, job.options.run_count, job.options.uncertainty, job.options.samples is not None)
