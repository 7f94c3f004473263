"""A job: a mode's checked options, the groups of settings that it uses, and its identity."""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Generic, TypeVar

from acdc_exp.config.budget import get_step_counts
from acdc_exp.config.migration import migrate_schedule, migrate_targets
from acdc_exp.config.options import PRIOR_FREE_TARGETS, Options
from acdc_exp.config.presets import METHOD_GROUPS, find_changed_keys, is_from_a_paper, method_name, tuned_for
from acdc_exp.config.provenance import SOURCE_KEY, compute_source_hash, has_external_target
from acdc_exp.config.settings import (
    Settings,
    build_from_settings,
    find_setting_files,
    get_parameters,
    resolve_target,
    resolve_task_tables,
    without,
)
from acdc_exp.core.errors import UserError
from acdc_exp.core.files import compute_file_digest
from acdc_exp.priors.checkpoint import PRIOR_FILE, SCHEDULE_FILE
from acdc_exp.solvers.schedule import SigmaSchedule

ALGORITHM_VERSION = 15  # raise it when the same settings come to give other results
FIRST_GUESS_TARGET = "acdc_exp.solvers.direct.first_guess"
OPTIONAL_TASK_KEYS = ("jpeg_quality", "impulse", "defects")  # dropped when null, as in runs that predate them
ModeOptions = TypeVar("ModeOptions", bound=Options, covariant=True)


def _get_files(settings: Settings, group: str) -> dict[str, Path]:
    if group == "schedule":
        return find_setting_files(SigmaSchedule, {"path": settings.get("path")})
    return find_setting_files(resolve_target(settings, group), settings) if "_target_" in settings else {}


def _convert_noise_255(task: Settings) -> Settings:
    """`noise_255` is only another way to say `noise_std`."""
    if (level := task.get("noise_255")) is not None:
        if not isinstance(level, int | float) or not 0 <= level <= 255:
            raise UserError(f"task.noise_255={level} is not valid: it should be from 0 to 255")
        task = task | {"noise_std": level / 127.5}
    return without(task, "noise_255", *(key for key in OPTIONAL_TASK_KEYS if task.get(key) is None))


def _stringify_paths(files: dict[str, Path]) -> Settings:
    return {key: str(path) for key, path in files.items()}


def _hash_content(path: Path) -> str:
    """For a run directory, the hash of its checkpoint."""
    if (path := next(filter(Path.is_file, (path, path / SCHEDULE_FILE, path / PRIOR_FILE)), path)).is_file():
        return "sha256:" + compute_file_digest(path)
    return str(path)


def _hash_settings(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


class Job(Generic[ModeOptions]):
    def __init__(self, kind: type[ModeOptions], config: Settings, in_sweep: bool = False) -> None:
        self.given, self.in_sweep = migrate_targets(config), in_sweep
        self.typed: set[str] = set(config.get("typed", ()))  # the keys that the user has set
        task, prior = ((config.get(group) or {}).get("name", "") for group in ("task", "prior"))
        config = resolve_task_tables(self.given, task, config["mode"], prior)
        config |= {"task": _convert_noise_255(config["task"])} if "task" in config else {}
        config |= {"schedule": migrate_schedule(config["schedule"])} if config.get("schedule") else {}
        option_values = {key: config[key] for key in get_parameters(kind) if key in config}
        option_values |= _stringify_paths(
            find_setting_files(
                kind, without(option_values, "mode", "device", "label", "preset")
            )  # whose text is never a path
        )
        self.options = build_from_settings(kind, option_values, "")
        unscaled = self.options.groups(config)
        groups = self.options.apply_budget(unscaled)
        self.is_scaled = groups != unscaled  # by `budget` or `nfe`
        self.groups = {name: group | _stringify_paths(_get_files(group, name)) for name, group in groups.items()}
        self.config: Settings = (
            option_values | ({"budget": 1} if "budget" in option_values else {}) | self.groups
        )  # already applied

    def name(self, group: str) -> str:
        return self.groups[group]["name"]

    @property
    def uses_prior(self) -> bool:
        """`first_guess` needs one only to rank repeated runs of phase retrieval."""
        target = self.groups.get("baseline", {}).get("_target_")
        return (
            (self.config.get("samples") or self.config.get("runs", 1)) > 1
            if target == FIRST_GUESS_TARGET
            else target not in PRIOR_FREE_TARGETS
        )

    def origin(self) -> str:
        """Where the method's settings come from, if that is worth saying beside its name."""
        changed = self.is_scaled or any(key.partition(".")[0] in METHOD_GROUPS and "." in key for key in self.typed)
        if self.config["preset"] != "published" and tuned_for(self.groups) is not None:
            return "tuned" + ", changed" * changed
        is_papers = is_from_a_paper(self.groups)
        return "published" + ", changed" * (changed or bool(find_changed_keys(self.groups))) if is_papers else ""

    def method_label(self) -> str:
        return method_name(self.groups) + (f" ({origin})" if (origin := self.origin()) else "")

    def files(self, group: str) -> dict[str, Path]:
        return _get_files(self.groups.get(group, {}), group)

    def unused(self, keys: Iterable[str]) -> list[str]:
        """Those of the keys that a user has set which have no effect on this job."""
        unused_keys = {key for key in self.given if key not in self.config} - (
            {"sizes"} if "task" in self.groups else set()
        )
        unused_keys.discard("jobs")  # the launcher's
        if not get_step_counts(self.groups):
            unused_keys.add("budget")
        unused_keys |= {"task.noise_std"} if self.given.get("task", {}).get("noise_255") is not None else set()
        unused_keys |= (
            {"task.noise_std", "task.noise_255"} if self.groups.get("task", {}).get("jpeg_quality") else set()
        )
        unused_keys = self.options.unused(unused_keys, self.groups)
        return [key for key in keys if key in unused_keys or key.partition(".")[0] in unused_keys]

    def identity(self, hash_files: bool = True) -> Settings:
        """Files are identified by their content, so that moving one changes nothing and editing one does.

        A dataset's images and a built-in prior's weights are compared apart, once loaded.
        A group with a `_target_` outside the package also has the hash of its source.
        """
        groups = dict(self.groups)
        external = {name for name, settings in groups.items() if has_external_target(settings)}
        for name in external:
            groups[name] = groups[name] | {SOURCE_KEY: compute_source_hash(groups[name], name)}
        for name in groups.keys() - {"dataset"} - ({"prior"} - external) if hash_files else ():
            groups[name] = groups[name] | {key: _hash_content(path) for key, path in self.files(name).items()}
        if hash_files and "prior" in groups.keys() - external:
            groups["prior"] = without(groups["prior"], "path")
        if "dataset" in groups:
            groups["dataset"] = without(groups["dataset"], "limit")
        return json.loads(json.dumps({"algorithm": ALGORITHM_VERSION} | self.options.identity(groups)))

    def setting(self) -> str:
        """A hash of what is to be measured, by which a report assigns a job without results to a table."""
        return _hash_settings([self.config.get(key) for key in ("seed", "task", "dataset", "prior")])

    def get_experiment_name(self) -> str:
        """A name that the seeds and shards of one task, dataset, prior and method share, and no other job has."""
        settings = without(self.identity(hash_files=False), "seed", "shard", "shards")
        return "_".join(map(str, [*self.options.get_label_words(self.groups), _hash_settings(settings)]))

    def get_output_directory(self) -> Path:
        if self.options.out is not None and not self.in_sweep:
            return self.options.out
        settings = without(self.identity(hash_files=False), "shard") | {"precision": self.config.get("precision")}
        words = [*self.options.get_label_words(self.groups), _hash_settings(settings)]
        if self.config.get("shards", 1) > 1:
            words.append(f"shard{self.config['shard']}")
        return (self.options.out or Path("outputs")) / re.sub(r"[^\w.-]", "-", "_".join(map(str, words)))
