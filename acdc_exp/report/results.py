"""From experiments to result tables: which may be compared, on which seeds, and with what scores."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from acdc_exp.config.presets import is_from_a_paper
from acdc_exp.config.settings import Settings, without
from acdc_exp.core.errors import UserError
from acdc_exp.metrics.catalog import METRICS, Metric, describe_plugin
from acdc_exp.report.captions import describe_measurement, describe_seeds
from acdc_exp.report.collect import Experiment, serialise
from acdc_exp.report.labels import get_aliases, get_display_name, make_unique_labels, name_priors
from acdc_exp.report.options import ReportOptions
from acdc_exp.report.published import get_published_rows, get_published_scores
from acdc_exp.report.statistics import Score, compare_scores, rank_scores
from acdc_exp.store.features import compute_set_metric

COSTS = ("nfe", "backward", "seconds")
Item = TypeVar("Item")


@dataclass
class ResultRow:
    """A method's single runs, or one way of combining them, pooled over the seeds."""

    experiments: list[Experiment]  # one for each seed; none for published scores
    name: str  # of the method
    label: str  # unique in its table
    status: str = "ok"
    kind: str = ""  # or "mean" or "chosen"
    image_count: int = 0
    scores: dict[str, Score] = field(default_factory=dict)
    costs: dict[str, float] = field(default_factory=dict)

    @property
    def experiment(self) -> Experiment:
        return self.experiments[0]

    @property
    def was_tuned_here(self) -> bool:
        return any(experiment.was_tuned_on_its_inputs for experiment in self.experiments)

    @property
    def origin(self) -> str:
        """Of the hyperparameters: "tuned", "published", either with ", changed", or ""."""
        identity = self.experiment.identity
        default = identity["preset"] if is_from_a_paper(identity) or identity["preset"] == "tuned" else ""
        return str(self.experiment.manifest.get("origin", default))

    @property
    def published_scores(self) -> dict[str, float]:
        return {} if self.kind or self.status != "ok" else get_published_scores(self.experiment)


@dataclass
class ResultTable:
    """Methods on identical measurements."""

    facets: dict[str, str]  # its task, dataset, noise, prior and seeds, in words
    rows: list[ResultRow]
    metrics: dict[str, Metric]
    seeds: list[int]
    title: str = ""
    reference: ResultRow | None = None
    published_rows: list[ResultRow] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    damaged_files: list[Path] = field(default_factory=list)  # found while drawing

    @property
    def finished_rows(self) -> list[ResultRow]:
        return [row for row in self.rows if row.status == "ok"]


def group_by(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _group_by_measurement(experiments: Sequence[Experiment]) -> list[list[Experiment]]:
    """An unfinished experiment has not hashed all its inputs, so it joins the group of one with its settings."""

    def list_request_keys(experiment: Experiment) -> list[str]:
        return [experiment.manifest["setting"], serialise(experiment.measurement, experiment.identity["dataset"])]

    groups, group_keys = defaultdict(list), dict[str, str]()
    for experiment in sorted(experiments, key=lambda experiment: experiment.status != "ok"):
        requests = list_request_keys(experiment)
        if experiment.status == "ok":
            key = serialise(experiment.measurement, experiment.inputs)
            group_keys |= dict.fromkeys(requests, key)
        else:
            key = next((group_keys[request] for request in requests if request in group_keys), requests[1])
        groups[key].append(experiment)
    return list(groups.values())


def _pool_seeds(experiments: Sequence[Experiment]) -> list[tuple[list[int], list[list[Experiment]]]]:
    """The seeds of each table, and its methods' experiments on them. Methods without a common seed are split.

    A seed on which a method has failed still counts, so that failures are shown and not dropped.
    """

    def list_seeds(method: Sequence[Experiment]) -> tuple[int, ...]:
        return tuple(sorted({experiment.seed for experiment in method}))

    methods = group_by(experiments, lambda experiment: serialise(without(experiment.settings, "budget", "nfe")))
    successful = [method for method in methods if any(experiment.status == "ok" for experiment in method)]
    common = set.intersection(*(set(list_seeds(method)) for method in successful or methods))
    tables = []
    for members in [methods] if common else group_by(methods, list_seeds):
        seeds = sorted(common or list_seeds(members[0]))
        by_seed = [{e.seed: e for e in sorted(method, key=lambda e: len(e.rows))} for method in members]
        tables.append((seeds, [[runs[s] for s in seeds if s in runs] or [*runs.values()] for runs in by_seed]))
    return tables


def _build_rows(experiments: list[Experiment], name: str, label: str, metrics: dict[str, Metric]) -> list[ResultRow]:
    finished = [experiment for experiment in experiments if experiment.status == "ok"]
    status = experiments[0].status
    if 0 < len(finished) < len(experiments):
        status = f"partial ({len(finished)} of {len(experiments)} seeds)"
    if (scored := finished or experiments[:1])[0].rows.empty:
        return [ResultRow(experiments, name, label, status)]
    rows, run_count = [], experiments[0].identity["runs"]
    for kind in ["", *sorted({run for run in scored[0].rows["run"].tolist() if not run.isdigit()})]:
        per_seed = [_average_runs(experiment, kind, [*metrics, *COSTS]) for experiment in scored]
        image_count = len(per_seed[0])
        values = dict(zip([*metrics, *COSTS], np.stack(per_seed).transpose(2, 0, 1), strict=True))
        for key, metric in metrics.items():
            if metric.network:
                files = [experiment.list_feature_files(metric.network) for experiment in scored]
                values[key] = np.array([[compute_set_metric(metric, seed_files, kind)] for seed_files in files])
        values = {key: array for key, array in values.items() if np.isfinite(array).all()}
        scores = {key: Score(values[key]) for key in metrics if key in values}
        costs = {key: float(values[key].mean()) for key in COSTS if key in values}
        suffix = f", {kind} of {run_count}" if kind else ""
        rows.append(ResultRow(experiments, name, label + suffix, status, kind, image_count, scores, costs))
    return rows


def _average_runs(experiment: Experiment, kind: str, columns: list[str]) -> np.ndarray:
    """(images in name order, columns), with NaN for a column that the experiment lacks."""
    rows = experiment.rows.reindex(columns=["image", "run", *columns])
    if experiment.identity["runs"] == 1:
        return rows.sort_values("image")[columns].to_numpy(float)
    selected: pd.DataFrame = rows[rows["run"] == kind if kind else rows["run"].str.isdigit()]
    return selected.groupby("image")[columns].mean().to_numpy(float)


def _find_reference(table: ResultTable, name: str) -> ResultRow | None:
    rows = [row for row in table.finished_rows if not row.kind]
    matches = [row for row in table.finished_rows if row.label == name]
    matches = matches or [row for row in rows if name in get_aliases(row.experiment)]
    if len(matches) > 1:
        raise UserError(f"report.reference={name} is ambiguous; give one of {[row.label for row in matches]}")
    return next(iter(matches), None)


def _compute_statistics(table: ResultTable) -> None:
    for key, metric in table.metrics.items():
        rows = [row for row in table.finished_rows if key in row.scores]
        methods = group_by(rows, lambda row: row.experiment)
        rank_scores([[row.scores[key] for row in method] for method in methods], metric)
        others = [row.scores[key] for row in rows if row is not table.reference]
        if table.reference and key in table.reference.scores and others:
            compare_scores(others, table.reference.scores[key])


def _select_methods(experiments: Sequence[Experiment], options: ReportOptions) -> dict[Experiment, tuple[int, str]]:
    """The row index and the name of each experiment that `report.methods` and `report.seeds` select."""
    names = options.methods if isinstance(options.methods, dict) else dict.fromkeys(options.methods or ())
    aliases = {e: get_aliases(e) for e in experiments if options.seeds is None or e.seed in options.seeds}
    if not aliases:
        raise UserError(
            f"report.seeds={options.seeds} matches no run; they have {sorted({e.seed for e in experiments})}"
        )
    for name in names.keys() - {alias for candidates in aliases.values() for alias in candidates}:
        available = sorted({candidates[-1] for candidates in aliases.values()})
        raise UserError(f"report.methods names {name}, which no run has; choose from {', '.join(available)}")
    if not names:
        return {experiment: (0, get_display_name(experiment)) for experiment in aliases}
    keys = {e: next(filter(names.__contains__, candidates), None) for e, candidates in aliases.items()}
    return {e: (list(names).index(key), names[key] or get_display_name(e)) for e, key in keys.items() if key}


def _list_metrics(experiments: Sequence[Experiment]) -> dict[str, Metric]:
    columns = {name for e in experiments for name in (*e.rows.columns, *e.manifest.get("set_metrics", ()))}
    plugins = {name: value for e in experiments for name, value in e.manifest.get("plugin_metrics", {}).items()}
    metrics = dict(METRICS)
    for name in sorted(plugins.keys() & columns):
        magnitude = pd.concat([e.rows[name] for e in experiments if name in e.rows]).abs().median()
        metrics[name] = describe_plugin(name, plugins[name], magnitude)
    return {name: metric for name, metric in metrics.items() if name in columns}


def _build_table(
    seeds: list[int], methods: list[list[Experiment]], names: dict[Experiment, str], prior: str, options: ReportOptions
) -> ResultTable:
    first = max((method[0] for method in methods), key=lambda experiment: experiment.status == "ok")
    metrics = _list_metrics([experiment for method in methods for experiment in method])
    labels = make_unique_labels([names[method[0]] for method in methods], [method[0].settings for method in methods])
    rows = [
        row
        for method, label in zip(methods, labels, strict=True)
        for row in _build_rows(method, names[method[0]], label, metrics)
    ]
    facets = describe_measurement(first.manifest) | {"prior": prior, "seeds": describe_seeds(seeds)}
    table = ResultTable(facets, rows, {k: m for k, m in metrics.items() if any(k in r.scores for r in rows)}, seeds)
    table.reference = _find_reference(table, options.reference) if options.reference else None
    _compute_statistics(table)
    for name, values in get_published_rows(first, options.published).items():
        scores = {key: Score(np.array([[values[key]]])) for key in table.metrics if key in values}
        row = ResultRow([], name, f"{name}, published", "published", scores=scores, costs={"nfe": values["nfe"]})
        table.published_rows.append(row)
    return table


def _get_sort_key(experiment: Experiment) -> tuple[str, str, float]:
    nfe = np.nan_to_num(experiment.rows["nfe"].mean()) if "nfe" in experiment.rows else 0
    return experiment.identity["baseline"]["name"], get_display_name(experiment), nfe


def build_tables(experiments: Sequence[Experiment], options: ReportOptions) -> list[ResultTable]:
    """One table for each task, noise and set of images, in the order of their titles."""
    selected = _select_methods(experiments, options)
    names, priors = {e: name for e, (_, name) in selected.items()}, name_priors(list(selected))
    groups = _group_by_measurement(list(selected))
    # If any table mixes priors, the rows name them. A dataset's own prior stays in the title, so rows span datasets.
    if any(len({priors[e] for e in group if e in priors}) > 1 for group in groups):
        in_rows = [e for e in priors if priors[e] != e.identity["dataset"]["name"]]
        names |= {e: f"{names[e]} (prior {priors.pop(e)})" for e in in_rows}

    tables, settings = [], list[Settings]()
    for group in groups:
        prior = next((f"prior {priors[e]}" for e in group if e in priors), "")
        pooled = _pool_seeds(group)
        for seeds, methods in pooled:
            methods.sort(key=lambda method: (selected[method[0]][0], _get_sort_key(method[0])))
            tables.append(_build_table(seeds, methods, names, prior, options))
            settings.append(group[0].measurement | {"images": len(group[0].inputs)})
        if omitted := sorted({e.seed for e in group}.difference(*(seeds for seeds, _ in pooled))):
            tables[-1].notes.append(f"Left out: {describe_seeds(omitted)}, which not every method has run.")
    if options.reference and not any(table.reference for table in tables):
        raise UserError(f"report.reference={options.reference} matches no finished method; check its name")
    titles = ["{task} on {dataset}, {noise}, {prior}, {seeds}".format(**t.facets).replace(", ,", ",") for t in tables]
    for table, title in zip(tables, make_unique_labels(titles, settings), strict=True):
        table.title = title[0].upper() + title[1:]
    return sorted(tables, key=lambda table: table.title)
