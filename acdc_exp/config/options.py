"""The top-level settings that modes share. Each mode adds its own in a subclass."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from acdc_exp.config.budget import fit_steps, scale_steps
from acdc_exp.config.compose import load_default_settings
from acdc_exp.config.presets import apply_preset, find_changed_keys, find_preset, method_name, tuned_for
from acdc_exp.config.settings import Settings, get_parameters, resolve_target, without
from acdc_exp.core.constraints import NonNegativeInt, Positive, PositiveInt
from acdc_exp.core.devices import Precision
from acdc_exp.core.errors import UserError

PRIOR_FREE_TARGETS = (
    "acdc_exp.runs.external_results.Files",
    "acdc_exp.solvers.classical.least_squares",
    "acdc_exp.solvers.classical.total_variation",
    "acdc_exp.solvers.direct.fbp",
    "acdc_exp.solvers.richardson_lucy.richardson_lucy",
)
NO_AVERAGING = {"chains": 1, "average": 1, "similar": 0.0}  # the schedule of a posterior sample


@dataclass(frozen=True)
class Tracking:
    mode: Literal["offline", "online", "disabled"]
    project: str
    entity: str | None
    group: str | None


@dataclass(frozen=True)
class Options:
    mode: str
    out: Path | None
    wandb: Tracking
    group_names: ClassVar[tuple[str, ...]] = ()

    def groups(self, config: Settings) -> dict[str, Settings]:
        """Those of the groups of settings that the job uses."""
        return {name: config[name] for name in self.group_names}

    def apply_budget(self, groups: dict[str, Settings]) -> dict[str, Settings]:
        """The groups with their final step counts."""
        return groups

    def unused(self, unused_keys: set[str], groups: dict[str, Settings]) -> set[str]:
        """The keys that do nothing in this job, given those that are not among its options and groups."""
        return unused_keys

    def identity(self, groups: dict[str, Settings]) -> Settings:
        """What results depend on."""
        return {"mode": self.mode} | groups

    def get_label_words(self, groups: dict[str, Settings]) -> list[str]:
        """The start of the run directory's name."""
        return [*(groups[name]["name"] for name in ("dataset", "task") if name in groups), self.mode]


@dataclass(frozen=True)
class RunOptions(Options):
    """Of a mode that runs a network."""

    seed: NonNegativeInt
    device: str
    precision: Precision

    def identity(self, groups: dict[str, Settings]) -> Settings:
        return super().identity(groups) | {"seed": self.seed}


@dataclass(frozen=True)
class MethodOptions(RunOptions):
    """Of a mode that solves problems."""

    compile: bool
    budget: Positive
    runs: Annotated[int, Field(ge=1, le=1000)]
    preset: str
    label: str | float | None
    shard: NonNegativeInt
    shards: PositiveInt
    uncertainty: bool = field(default=False, kw_only=True)
    samples: Annotated[int, Field(ge=2, le=1000)] | None = field(default=None, kw_only=True)
    group_names: ClassVar[tuple[str, ...]] = ("task", "prior", "baseline")
    searches: ClassVar[bool] = False  # whether the groups keep their `search`

    def __post_init__(self) -> None:
        if self.shard >= self.shards:
            raise UserError(f"shard={self.shard} does not exist; it must be below shards={self.shards}")
        if self.samples and self.runs not in (1, self.samples):
            raise UserError(f"samples={self.samples} and runs={self.runs} both set the number of runs; remove one")

    @property
    def run_count(self) -> int:
        return self.samples or self.runs

    def groups(self, config: Settings) -> dict[str, Settings]:
        """A solver gets the groups that its signature names, with the preset's values."""
        solver = resolve_target(config["baseline"], "baseline")
        parameter_names = get_parameters(solver).keys() - (solver.keywords if isinstance(solver, partial) else ())
        groups = super().groups(config) | {
            name: config[name] for name in ("denoiser", "schedule") if name in parameter_names
        }
        if "_target_" in config.get("term", {}):
            if "terms" not in parameter_names:
                name = config["baseline"]["name"]
                raise UserError(f"baseline={name} has no x-update for a term to join; use acdc or hqs")
            groups["term"] = config["term"]
        typed = set(config.get("typed", ()))
        if groups["baseline"]["name"] in ("hqs", "pgd") and "schedule" not in typed:
            groups["schedule"] = _get_annealed_schedule(groups, typed)
        choice = "published" if self.samples and self.preset == "auto" else self.preset  # presets favour PSNR
        if preset := find_preset(choice, groups, config.get("nfe") if "nfe" in get_parameters(type(self)) else None):
            groups = apply_preset(groups, preset, typed)
        if self.samples and "schedule" in groups:
            groups["schedule"] = groups["schedule"] | NO_AVERAGING
        return groups if self.searches else {name: without(settings, "search") for name, settings in groups.items()}

    def apply_budget(self, groups: dict[str, Settings]) -> dict[str, Settings]:
        return scale_steps(groups, self.budget)

    def get_preset_name(self, groups: dict[str, Settings]) -> str:
        return "published" if tuned_for(groups) is None else "tuned"

    def identity(self, groups: dict[str, Settings]) -> Settings:
        shared = {
            "preset": self.get_preset_name(groups),
            "runs": self.run_count,
            "shard": self.shard,
            "shards": self.shards,
        }
        flags = {key: True for key in ("uncertainty", "samples") if getattr(self, key)}
        return super().identity(groups) | shared | flags

    def get_label_words(self, groups: dict[str, Settings]) -> list[str]:
        return [*super().get_label_words(groups)[:-1], method_name(groups)]


@dataclass(frozen=True)
class ScoringOptions(MethodOptions):
    """Of a mode that simulates measurements of a dataset and scores the results."""

    nfe: PositiveInt | None = field(default=None, kw_only=True)
    crop: NonNegativeInt = field(default=0, kw_only=True)
    group_names = ("task", "dataset", "prior", "baseline")

    def apply_budget(self, groups: dict[str, Settings]) -> dict[str, Settings]:
        if self.nfe is None:
            return super().apply_budget(groups)
        if self.budget != 1:
            raise UserError(f"nfe={self.nfe} and budget={self.budget:g} both set the step count; remove one")
        return groups if groups["baseline"]["_target_"] in PRIOR_FREE_TARGETS else fit_steps(groups, self.nfe)


def _get_annealed_schedule(groups: dict[str, Settings], typed: set[str]) -> Settings:
    """The default schedule is learned for ADMM, so other splittings use `annealed`, with the user's changes."""
    schedule = groups["schedule"]
    if schedule["name"] != "fast" or "search" not in schedule:  # a saved config.yaml has made its choice
        return schedule
    user_keys = {key.split(".")[1] for key in typed | find_changed_keys(groups) if key.startswith("schedule.")}
    changes = {key: value for key, value in schedule.items() if key in user_keys}
    return load_default_settings("schedule", "annealed", groups["task"]["name"]) | changes
