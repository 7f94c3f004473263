"""mode=tune: search for a method's settings, and write them as a preset."""

import json
import math
import os
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from statistics import fmean
from typing import Any

import optuna
import torch
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import TrialState
from torch import Tensor

from acdc_exp.config.budget import STEP_COUNTS
from acdc_exp.config.build import build_solver, build_task, get_weights_hash, load_method_prior
from acdc_exp.config.job import Job
from acdc_exp.config.options import ScoringOptions
from acdc_exp.config.presets import METHOD_GROUPS, PRESET_FILE, Preset, find_changed_keys, method_name
from acdc_exp.config.settings import Settings, without
from acdc_exp.core.constraints import Positive, PositiveInt
from acdc_exp.core.display import print_message, progress_bar, show_table
from acdc_exp.core.errors import OutOfMemory, UserError, translate_out_of_memory
from acdc_exp.core.files import write_csv, write_text
from acdc_exp.engine.solve import Method, check_applies, make_named_streams, solve
from acdc_exp.metrics import Scorer
from acdc_exp.metrics.catalog import HIGHEST, load_metric
from acdc_exp.pipeline.simulated import estimate_problem
from acdc_exp.priors.base import Denoise
from acdc_exp.runs.inputs import choose_batch_size, iterate_batches, list_sources, read_truth, simulate_batch
from acdc_exp.solvers.base import Problem
from acdc_exp.store.run_directory import RunDirectory, open_run, record_refusal, resolve_hardware
from acdc_exp.store.tracking import WandbLogger, open_wandb_run
from acdc_exp.tasks.base import Task

RANDOM_TRIALS = 4  # before the model of the objective takes over
MAX_IMAGES = 1000  # all of them stay in memory
JOURNAL_FILE = "study.log"
Space = dict[str, BaseDistribution]


@dataclass(frozen=True)
class Tuning:
    trials: PositiveInt
    minutes: Positive | None
    objective: str | dict[str, float]
    near: Positive | None

    @property
    def weights(self) -> dict[str, float]:
        for name in [self.objective] if isinstance(self.objective, str) else self.objective:
            if (metric := load_metric(name)).function is None:
                raise UserError(f"tune.objective={name} is not a per-image, full-reference metric; choose another")
        if isinstance(self.objective, dict):
            return self.objective
        if metric.optimum is None:
            raise UserError(f"tune.objective={name} has no `higher_is_better`; set it, or give {{{name}: WEIGHT}}")
        return {self.objective: 1 if metric.optimum == HIGHEST else -1}


@dataclass(frozen=True)
class Options(ScoringOptions):
    tune: Tuning
    searches = True

    def unused(self, unused_keys: set[str], groups: dict[str, Settings]) -> set[str]:
        return unused_keys | {"label", "uncertainty", "shard", "shards"}

    def identity(self, groups: dict[str, Settings]) -> Settings:
        search = {"objective": self.tune.weights, "near": self.tune.near, "crop": self.crop}
        search |= {"nfe": self.nfe} if self.nfe else {}
        return super().identity(groups) | search | {"limit": groups["dataset"].get("limit")}

    def get_label_words(self, groups: dict[str, Settings]) -> list[str]:
        return ["tune", *super().get_label_words(groups)]


def _build_distribution(key: str, bounds: Any, start: Any, near: float | None) -> BaseDistribution:
    """Two numbers are a range, of whole numbers if both are; any other list holds the choices."""
    if not isinstance(bounds, list) or len(bounds) < 2:
        raise UserError(f"the search for {key} is {bounds}; give [min, max], or a list of choices")
    if len(bounds) > 2 or any(type(bound) not in (int, float) for bound in bounds):
        return CategoricalDistribution(bounds)
    low, high = sorted(bounds)
    if near and start and start > 0:
        low, high = (min(max(start * near**sign, low), high) for sign in (-1, 1))
    if all(isinstance(bound, int) for bound in bounds):
        return IntDistribution(round(min(low, high)), round(max(low, high)), log=low >= 1)
    return FloatDistribution(min(low, high), max(low, high), log=low > 0)


def _clip_to_distribution(distribution: BaseDistribution, value: Any) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        return value if value in distribution.choices else distribution.choices[0]
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    return distribution.high if value is None else min(max(value, distribution.low), distribution.high)


def _build_search_space(job: Job[Options]) -> tuple[Space, Settings]:
    """What to search, and its present values. A key that the user has set stays fixed."""
    space, start = {}, {}
    for group in filter(job.groups.__contains__, METHOD_GROUPS):
        for name, bounds in (job.groups[group].get("search") or {}).items():
            if name not in job.groups[group]:
                raise UserError(f"{group}.search names {name}, which is not one of its settings")
            if bounds is not None and (key := f"{group}.{name}") not in job.typed:
                start[key] = job.groups[group][name]
                space[key] = _build_distribution(key, bounds, start[key], job.options.tune.near)
    if not space:
        raise UserError(f"{method_name(job.groups)} has nothing to search; add search: {{KEY: [min, max]}} to its YAML")
    return space, start


def _apply_values(groups: dict[str, Settings], values: Settings) -> dict[str, Settings]:
    groups = {name: without(settings, "search") for name, settings in groups.items()}
    for key, value in values.items():
        group, _, name = key.partition(".")
        groups[group][name] = value
    return groups


@dataclass
class _Objective:
    job: Job[Options]
    task: Task
    cases: Sequence[tuple[list[str], Problem, Tensor]]  # names, their problem and their ground truth
    prior: Denoise
    scorer: Scorer

    def __call__(self, values: Settings) -> dict[str, float]:
        options, scores = self.job.options, []
        groups = _apply_values(self.job.groups, values)
        groups = options.apply_budget(groups) if options.nfe else groups  # a searched key may change the NFE
        method = Method(build_solver(groups, self.scorer.device), self.prior, options.runs)
        for names, problem, truth in self.cases:
            result = solve(method, problem, make_named_streams(names, options.seed))
            images = torch.stack(
                list(
                    map(
                        self.task.align_for_scoring,
                        problem.operator.to_display_image(result.image).cpu().nan_to_num(),
                        truth,
                    )
                )
            )
            scores += self.scorer(images if all(result.finite) else math.nan * truth, truth)
        means = {name: fmean(score[name] for score in scores) for name in self.scorer.names}
        total = sum(weight * means[name] for name, weight in options.tune.weights.items())
        return {"objective": total if math.isfinite(total) else -math.inf} | means | {"nfe": result.cost["nfe"]}


def _get_trial_rows(study: optuna.Study) -> list[Settings]:
    return [trial.user_attrs["row"] for trial in study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])]


def _write_preset(directory: RunDirectory, rows: list[Settings], space: Space, images: list[str]) -> Settings:
    """The preset holds every setting that made the best trial what it was."""
    job, best = directory.job, max(rows, key=lambda row: row["objective"])
    write_csv(directory.path / "trials.csv", list(rows[0]), rows)
    groups = _apply_values(job.groups, {key: best[key] for key in space})
    counts = {f"{group}.{key}" for group, key, _ in STEP_COUNTS if job.is_scaled}
    keys = space.keys() | find_changed_keys(groups) | counts | {".".join(key.split(".")[:2]) for key in job.typed}
    values = {
        f"{group}.{name}": value
        for group in filter(groups.__contains__, METHOD_GROUPS)
        for name, value in without(groups[group], "tuned_for", "tuned_on").items()
        if f"{group}.{name}" in keys
    }
    if math.isfinite(best["objective"]):
        weights = (directory.manifest["weights"] or "")[:12]
        preset = Preset(method_name(groups), job.name("task"), weights, values, images, job.config.get("nfe"))
        write_text(directory.path / PRESET_FILE, preset.to_yaml())
    return best


def _repair_journal(journal: Path) -> None:
    """Truncate it at its first incomplete entry. A full disk leaves one, and Optuna would append to that line."""
    if not journal.exists():
        return
    valid_size = 0
    with journal.open("rb") as file, suppress(ValueError):
        for line in takewhile(lambda line: line.endswith(b"\n"), file):
            json.loads(line)
            valid_size += len(line)
    os.truncate(journal, valid_size)


def _search(
    directory: RunDirectory, objective: _Objective, images: list[str], logger: WandbLogger
) -> tuple[list[Settings], Settings]:
    tuning, (space, start) = objective.job.options.tune, _build_search_space(objective.job)
    _repair_journal(directory.path / JOURNAL_FILE)
    journal = str(directory.path / JOURNAL_FILE)
    storage = JournalStorage(JournalFileBackend(journal, JournalFileOpenLock(journal, grace_period=3)))
    study = optuna.create_study(study_name="tune", storage=storage, direction="maximize", load_if_exists=True)
    seed = objective.job.options.seed + len(study.trials)
    study.sampler = optuna.samplers.GPSampler(seed=seed, n_startup_trials=RANDOM_TRIALS, deterministic_objective=True)
    print_message(f"Reused {len(_get_trial_rows(study))} trials.")

    def get_progress() -> float:
        rows = _get_trial_rows(study)
        return (
            sum(row["seconds"] for row in rows) / (60 * tuning.minutes) if tuning.minutes else len(rows) / tuning.trials
        )

    with progress_bar("tuning", 1, get_progress()) as progress:
        while get_progress() < 1:
            start_time, number = time.monotonic(), len(_get_trial_rows(study))
            if not number:  # the present values come first, so the preset is never worse than they are
                study.enqueue_trial({key: _clip_to_distribution(space[key], value) for key, value in start.items()})
            trial = study.ask(space)
            values = {key: float(f"{v:.3g}") if isinstance(v, float) else v for key, v in trial.params.items()}
            values = values if number else start
            try:
                with translate_out_of_memory():
                    scores = objective(values)
            except UserError as error:  # the method rejects these values
                if not number or isinstance(error, OutOfMemory):
                    raise
                scores = {"objective": -math.inf}
            row = {"trial": number} | values | scores | {"seconds": round(time.monotonic() - start_time, 3)}
            trial.set_user_attr("row", row)
            study.tell(trial, scores["objective"])
            logger.log(row | {"best": _write_preset(directory, _get_trial_rows(study), space, images)["objective"]})
            progress(get_progress())
    return _get_trial_rows(study), _write_preset(directory, _get_trial_rows(study), space, images)


def run(job: Job[Options]) -> None:
    with record_refusal(job):
        (device, precision), task, sources = resolve_hardware(job), build_task(job.groups["task"]), list_sources(job)[1]
        if len(sources) > MAX_IMAGES:
            raise UserError(f"tuning takes at most {MAX_IMAGES} images, not {len(sources)}; set dataset.limit")
        items = [read_truth(job, task, source, source.digest()) for source in sources]
        cases = []
        for batch in iterate_batches(
            items, lambda pixels: task.get_max_batch_size() or choose_batch_size(pixels, device)
        ):
            problem, truth = simulate_batch(task, batch, job.options.seed, device)
            cases.append(([item.name for item in batch], estimate_problem(task, problem)[0], truth))
        _build_search_space(job)
        check_applies(build_solver(_apply_values(job.groups, {}), device), cases[0][1], job.name("task"))
        prior = load_method_prior(job, device, precision)
        objective = _Objective(
            job, task, cases, prior, Scorer(list(job.options.tune.weights), device, job.options.crop)
        )
    images = sorted(item.digest[:12] for item in items)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with open_run(job, device, precision, get_weights_hash(prior)) as directory, warnings.catch_warnings():
        if "images" not in directory.manifest:  # a run that failed before its first result may have had other settings
            (directory.path / JOURNAL_FILE).unlink(missing_ok=True)
        if directory.manifest.setdefault("images", images) != images:
            raise UserError(f"{directory.path} was tuned on other images; choose another out=")
        directory.save()
        warnings.filterwarnings("ignore", message="|".join(["Fixed parameter", "Clip non-finite", ".*experimental"]))
        with open_wandb_run(job.options.wandb, directory.path, job.config, ["tune", job.name("task")]) as logger:
            logger.axis("trial")
            rows, best = _search(directory, objective, images, logger)
            logger.summary(best)
        if not math.isfinite(best["objective"]):
            raise UserError("no trial gave a finite score; narrow the search, or use larger images")
    title = f"{method_name(job.groups)} on {job.name('task')}: the first and the best of {len(rows)} trials"
    show_table(title, list(best), [rows[0], best])
    print_message(f"Use it with: preset={directory.path}")
