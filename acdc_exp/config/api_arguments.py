"""A method chosen by keywords in Python, built from the same files as on the command line."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from acdc_exp.config.build import build_method, build_solver, load_method_prior
from acdc_exp.config.compose import compose_groups
from acdc_exp.config.job import Job
from acdc_exp.config.options import MethodOptions
from acdc_exp.config.presets import load_bundled_presets
from acdc_exp.config.settings import Settings
from acdc_exp.core.devices import choose_precision
from acdc_exp.core.errors import UserError
from acdc_exp.engine.solve import Method
from acdc_exp.priors.base import Denoise
from acdc_exp.solvers.base import Solver
from acdc_exp.solvers.x_update import Term


@dataclass(frozen=True)
class MethodArguments:
    prior: str | Denoise = "compact"
    baseline: str | Solver | None = None
    denoiser: str | None = None
    schedule: str | None = None
    preset: str | Path | None = None
    budget: float = 1
    runs: int = 1
    samples: int | None = None
    uncertainty: bool = False
    terms: Sequence[Term] = ()
    settings: Mapping[str, Any] | None = None
    seed: int = 0
    precision: str = "auto"

    def config(self, task: str | None = None) -> Settings:
        config = compose_groups(
            task=task,
            prior=self.prior if isinstance(self.prior, str) else getattr(self.prior, "choice", None),
            baseline=None if callable(self.baseline) else self.baseline,
            denoiser=self.denoiser,
            schedule=self.schedule,
        )
        if callable(self.baseline):
            config["baseline"] = {"name": getattr(self.baseline, "__name__", "solver"), "_target_": self.baseline}
        if self.terms:
            config["term"] = {"name": "own", "_target_": lambda: self.terms}
        if not isinstance(self.prior, str):  # the bundled presets are for a prior's very weights
            weights, name = getattr(self.prior, "weights", None) or "", config["prior"]["name"]
            if not any(weights.startswith(preset.weights) for preset in load_bundled_presets(name)):
                config["prior"] |= {"path": "own"}
        config |= {"preset": str(self.preset or "auto"), "typed": [*config["typed"], *(self.settings or {})]}
        return config | {
            key: getattr(self, key) for key in ("budget", "runs", "samples", "uncertainty", "seed", "precision")
        }

    def job(self, config: Settings) -> Job[MethodOptions]:
        """A setting that the job lacks is a mistake; a keyword that it has no use for gets a warning."""
        settings = self.settings or {}
        for key, value in settings.items():
            *path, last = key.split(".")
            place: Any = config
            for step in path:
                place = place.get(step) if isinstance(place, dict) else None
            if not (path and isinstance(place, dict)):
                raise UserError(f"{key} is not a setting; write it as on the command line, such as schedule.anneal")
            place[last] = value
        job = Job(MethodOptions, config)
        own_prior = not isinstance(self.prior, str)
        given = {"prior": own_prior, "task": "_target_" not in config["task"], "term": True}  # as objects
        groups = [name for name in job.groups if not given.get(name)]
        for key in settings:
            if key.partition(".")[0] not in groups:
                raise UserError(f"{key} is not a setting of this method; its groups are {', '.join(groups)}")
        unused = job.unused(key for key in ("denoiser", "schedule", "budget") if getattr(self, key) not in (None, 1))
        if unused := unused + (["precision"] if own_prior and self.precision != "auto" else []):
            warnings.warn(f"this method and prior do not use {', '.join(unused)}", stacklevel=3)
        return job

    def method(self, job: Job[MethodOptions], device: torch.device) -> Method:
        solver, prior = build_solver(job.groups, device), self.prior
        if isinstance(prior, str):
            prior = load_method_prior(job, device, choose_precision(job.options.precision, device))
        elif isinstance(prior, torch.nn.Module) and any(p.dtype == torch.float64 for p in prior.parameters()):
            prior = copy.deepcopy(prior).float()  # solvers work in float32
        return build_method(job, solver, prior)
