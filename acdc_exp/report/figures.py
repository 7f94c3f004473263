"""Plots of scores: against cost, against each other, against a swept key, and over the iterations."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from acdc_exp.config.budget import STEP_COUNTS
from acdc_exp.config.settings import Settings, flatten_settings, without
from acdc_exp.core.errors import UserError
from acdc_exp.report.collect import serialise
from acdc_exp.report.comparison_figure import draw_comparison, draw_stages
from acdc_exp.report.labels import BASELINE_NAMES, make_unique_labels
from acdc_exp.report.options import ReportOptions
from acdc_exp.report.plots import FONT_SIZE, apply_style, save_figure
from acdc_exp.report.results import ResultRow, ResultTable, group_by
from acdc_exp.report.samples import draw_samples, list_sampling_rows, measure_calibration

MAX_SERIES = 40
PANEL_HEIGHT = 1.35  # in inches
COLOURS = [*map(colormaps["tab10"], range(10)), *map(colormaps["tab20b"], [*range(0, 20, 4), *range(2, 20, 4)])]
MARKERS, LINE_STYLES = "osD^vP*X<>", ("-", "--", ":", "-.")
COST_LABELS = {"nfe": "NFE", "seconds": "Seconds per image"}
LENGTH_KEYS = ("budget", "nfe", *(f"{group}.{key}" for group, key, _ in STEP_COUNTS))
PERCEPTUAL_METRICS = ("lpips", "lpips_vgg", "fd_dino", "fid", "kid")
FIGURE_NAMES = ("pictures", "stages", "cost", "tradeoff", "dc_steps", "curves", "sweep", "samples", "calibration")


class Series(NamedTuple):
    label: str
    rows: list[ResultRow]


def _get_settings(row: ResultRow) -> Settings:
    return flatten_settings(row.experiment.settings | row.experiment.measurement)


def group_series(rows: Sequence[ResultRow], *varied_keys: str) -> list[Series]:
    """Rows that differ only in the `varied_keys` form a series. Its label names only settings that they all share."""

    def get_fixed_settings(row: ResultRow) -> Settings:
        return without(_get_settings(row), *varied_keys)

    groups = group_by(rows, lambda row: serialise(row.name, row.kind, get_fixed_settings(row)))[:MAX_SERIES]
    names = [
        row.name + (f", {row.kind} of {row.experiment.identity['runs']}" if row.kind else "") for row, *_ in groups
    ]
    return list(map(Series, make_unique_labels(names, [get_fixed_settings(group[0]) for group in groups]), groups))


def assign_colours(tables: Sequence[ResultTable]) -> dict[str, int]:
    """An index for each method's name. A bundled baseline has the same one in every report, if it is free."""
    baselines = {row.name: row.experiment.identity["baseline"]["name"] for table in tables for row in table.rows}
    preferred = {name: index for index, name in enumerate(BASELINE_NAMES)}
    indices: dict[str, int] = {}
    for name in sorted(baselines, key=lambda name: (baselines[name] not in preferred, len(name), name)):
        if (index := preferred.get(baselines[name], len(COLOURS))) < len(COLOURS) and index not in indices.values():
            indices[name] = index
    free = (index for index in range(len(baselines) + len(COLOURS)) if index not in set(indices.values()))
    return indices | dict(zip(sorted(baselines.keys() - indices.keys()), free, strict=False))


def _set_log_x(axes: Axes) -> None:
    """A logarithmic axis with several plain numbers on it, however short its range is."""
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(
        LogLocator(subs=(1,) if high > 100 * low else (1, 3)) if high > 10 * low else MaxNLocator(4)
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())


class Plotter:
    """Draws the figures of one report, in which a method has one colour and marker throughout."""

    def __init__(self, tables: Sequence[ResultTable], options: ReportOptions) -> None:
        self.tables, self.options, self.colour_indices = tables, options, assign_colours(tables)

    def _list_styles(self, all_series: Sequence[Series]) -> list[dict[str, Any]]:
        """Variants of a method differ in line style and in the marker's fill."""
        names, styles = [series.rows[0].name for series in all_series], []
        for position, name in enumerate(names):
            index, variant = self.colour_indices[name], names[:position].count(name)
            styles.append(
                {
                    "color": COLOURS[index % len(COLOURS)],
                    "marker": MARKERS[(index + index // len(MARKERS) + variant // len(LINE_STYLES)) % len(MARKERS)],
                    "linestyle": LINE_STYLES[variant % len(LINE_STYLES)],
                    "fillstyle": ("full", "none", "left", "top")[variant % len(LINE_STYLES)],
                }
            )
        return styles

    def _draw_grid(
        self,
        path: Path,
        all_series: Sequence[Series],
        x_labels: Sequence[str],
        y_labels: Sequence[str],
        get_points: Callable[[Series, int, int], Sequence[tuple[Any, float, float]]],
        has_log_x: bool = False,
        has_diagonal: bool = False,
    ) -> bool:
        """`get_points(series, row, column)` gives the x, y and error bar of each point of a series in one panel."""
        width = self.options.width
        line_length = int(width * 72 / (0.6 * FONT_SIZE))
        labels = [fill(series.label, line_length - 7) for series in all_series]
        legend_columns = max(line_length // (max(map(len, labels)) + 7), 1)
        legend_height = math.ceil(sum(label.count("\n") + 1 for label in labels) / legend_columns) * FONT_SIZE / 48
        height = max(PANEL_HEIGHT * len(y_labels), 2) + legend_height + 0.3
        figure = Figure(figsize=(width, height), layout="constrained")
        grid = figure.subplots(len(y_labels), len(x_labels), sharex="col", sharey="row", squeeze=False)
        handles = {}
        for (row, column), axes in np.ndenumerate(grid):
            for label, series, style in zip(labels, all_series, self._list_styles(all_series), strict=True):
                if points := get_points(series, row, column):
                    x, y, error = zip(*points, strict=True)
                    axes.vlines(x, np.subtract(y, error), np.add(y, error), color=style["color"], alpha=0.3)
                    (handles[label],) = axes.plot(x, y, markevery=math.ceil(len(x) / 10), **style)
            axes.grid(alpha=0.25)
            if has_diagonal:
                axes.axline((0, 0), slope=1, color="grey", linewidth=0.5)
            axes.set_xlabel(x_labels[column], parse_math=False)
            axes.set_ylabel(y_labels[row], parse_math=False)
        for axes in grid.flat:
            if has_log_x:
                _set_log_x(axes)
            axes.label_outer()
        # Matplotlib hides a label that starts with an underscore, and reads mathematics between dollar signs.
        texts = [" " + label.replace("$", r"\$") for label in handles]
        figure.legend(list(handles.values()), texts, loc="outside lower center", ncols=legend_columns, columnspacing=1)
        save_figure(figure, path)
        return True

    def _draw_scores(
        self, table: ResultTable, path: Path, all_series: Sequence[Series], x_keys: dict[str, str]
    ) -> bool:
        """Metrics against each of the `x_keys` (a cost or a setting, with its label)."""
        chosen = [self.options.y] if isinstance(self.options.y, str) else self.options.y
        metrics = [key for key in chosen or list(table.metrics)[:3] if key in table.metrics]

        deviation = self.options.deviation or ""

        def get_points(series: Series, row: int, column: int) -> list[tuple[Any, float, float]]:
            key, metric = list(x_keys)[column], metrics[row]
            points = [(_get_value(r, key), r.scores[metric]) for r in series.rows if metric in r.scores]
            is_numeric = all(isinstance(_get_value(r, key), int | float) for each in all_series for r in each.rows)
            return sorted(
                (x if is_numeric else str(x)[:15], score.mean, getattr(score, deviation, math.nan))
                for x, score in points
            )

        y_labels = [table.metrics[key].heading for key in metrics]
        is_cost = x_keys.keys() <= COST_LABELS.keys()
        return bool(metrics) and self._draw_grid(path, all_series, [*x_keys.values()], y_labels, get_points, is_cost)

    def _draw_cost(self, table: ResultTable, path: Path) -> bool:
        rows = [row for row in table.finished_rows if row.costs.get("nfe")]
        is_varied = len({row.costs["nfe"] for row in rows}) > 1
        return is_varied and self._draw_scores(table, path, group_series(rows, *LENGTH_KEYS), COST_LABELS)

    def _draw_dc_steps(self, table: ResultTable, path: Path) -> bool:
        key = "denoiser.dc_steps"
        all_series = [series for series in group_series(table.finished_rows, key) if len(series.rows) > 1]
        return bool(all_series) and self._draw_scores(table, path, all_series, {key: "DC steps J"})

    def _draw_tradeoff(self, table: ResultTable, path: Path) -> bool:
        """The perception–distortion plane. A line joins the budgets of one method."""
        x = next((key for key in table.metrics if key.startswith("psnr")), "")
        y = next((key for key in PERCEPTUAL_METRICS if key in table.metrics), "")
        if len(rows := [row for row in table.finished_rows if x in row.scores and y in row.scores]) < 2:
            return False

        def get_points(series: Series, *panel: int) -> list[tuple[Any, float, float]]:
            return [(row.scores[x].mean, row.scores[y].mean, math.nan) for row in series.rows]

        x_label, y_label = (table.metrics[key].heading for key in (x, y))
        return self._draw_grid(path, group_series(rows, *LENGTH_KEYS), [x_label], [y_label], get_points)

    def _draw_curves(self, table: ResultTable, path: Path) -> bool:
        """Means over the images and seeds at each iteration."""
        all_series = [Series(row.label, [row]) for row in table.finished_rows if not row.kind][:MAX_SERIES]
        curves: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
        y_labels = {"psnr": "PSNR", "lpips": "LPIPS", "primal_residual": "log10 RMS of x − z"}
        for label, (row,) in all_series:
            shards = [shard for experiment in row.experiments for shard in experiment.parts if len(shard.rows)]
            means = [shard.read_curves() for shard in shards]
            for key in y_labels:
                if len(lengths := {len(mean.get(key, ())) for mean in means}) == 1 and lengths.pop() > 1:
                    curve = np.average([mean[key] for mean in means], 0, [len(shard.rows) for shard in shards])
                    curves[key][label] = np.log10(curve.clip(1e-12)) if key == "primal_residual" else curve

        def get_points(series: Series, row: int, column: int) -> list[tuple[Any, float, float]]:
            return [(k, y, math.nan) for k, y in enumerate(list(curves.values())[row].get(series.label, ()), 1)]

        labels = list(map(y_labels.__getitem__, curves))
        return bool(curves) and self._draw_grid(path, all_series, ["Iteration"], labels, get_points, has_log_x=True)

    def _draw_calibration(self, table: ResultTable, path: Path) -> bool:
        """A calibrated sampler lies on the diagonal, and an overconfident one below it."""
        all_series = [Series(row.label, [row]) for row in list_sampling_rows(table)][:MAX_SERIES]

        def get_points(series: Series, *panel: int) -> list[tuple[Any, float, float]]:
            curve = measure_calibration(series.rows[0].experiment)
            return [] if curve is None else [(x, y, math.nan) for x, y in curve.T.tolist()]

        labels = ["Nominal coverage"], ["Observed coverage"]
        return bool(all_series) and self._draw_grid(path, all_series, *labels, get_points, has_diagonal=True)

    def _draw_sweep(self, table: ResultTable, path: Path) -> bool:
        """Against `report.x`. A key of the measurement spans several tables, and is drawn with the first of them."""
        if (key := self.options.x) is None or not table.finished_rows:
            return False
        keys = [*LENGTH_KEYS] if key in (*LENGTH_KEYS, *COST_LABELS) else [key.replace("noise_255", "noise_std")]
        if key.partition(".")[0] in table.rows[0].experiment.measurement:

            def get_fixed_settings(other: ResultTable) -> str:
                experiment = other.finished_rows[0].experiment
                return serialise(
                    without(flatten_settings(experiment.measurement), *keys), experiment.inputs, other.seeds
                )

            tables = [t for t in self.tables if t.finished_rows and get_fixed_settings(t) == get_fixed_settings(table)]
            groups = group_by((row for t in tables for row in t.finished_rows), lambda row: row.label)
            all_series = [Series(rows[0].label, rows) for rows in groups if tables[0] is table][:MAX_SERIES]
        else:
            all_series = group_series([row for row in table.finished_rows if _get_value(row, key) is not None], *keys)
        is_varied = len({str(_get_value(row, key)) for series in all_series for row in series.rows}) > 1
        return is_varied and self._draw_scores(table, path, all_series, {key: COST_LABELS.get(key, key)})

    @apply_style
    def draw_figures(self, table: ResultTable, prefix: Path) -> list[Path]:
        """Write PREFIX_NAME.png and .pdf for each of the FIGURE_NAMES that the table's runs allow."""
        paths = {name: prefix.with_name(f"{prefix.name}_{name}.png") for name in FIGURE_NAMES}
        is_drawn = {
            "pictures": draw_comparison(table, paths["pictures"], self.options),
            "stages": draw_stages(table, paths["stages"], self.options),
            "cost": self._draw_cost(table, paths["cost"]),
            "tradeoff": self._draw_tradeoff(table, paths["tradeoff"]),
            "dc_steps": self._draw_dc_steps(table, paths["dc_steps"]),
            "curves": self._draw_curves(table, paths["curves"]),
            "sweep": self._draw_sweep(table, paths["sweep"]),
            "samples": draw_samples(table, paths["samples"], next(iter(self.options.images or ()), None)),
            "calibration": self._draw_calibration(table, paths["calibration"]),
        }
        return [paths[name] for name in FIGURE_NAMES if is_drawn[name]]


def _get_value(row: ResultRow, key: str) -> Any:
    """A measured cost, or a setting by its key on the command line. None if the row lacks it."""
    if key in COST_LABELS:
        return row.costs.get(key)
    settings = _get_settings(row)
    return 127.5 * settings["task.noise_std"] if key == "task.noise_255" else settings.get(key)


def check_figure_options(tables: Sequence[ResultTable], options: ReportOptions) -> None:
    """Raise a UserError for a `report.x`, `report.y` or `report.images` that no table has."""
    rows = [row for table in tables for row in table.finished_rows]
    if options.x and len({str(value) for row in rows if (value := _get_value(row, options.x)) is not None}) < 2:
        raise UserError(f"report.x={options.x} has fewer than two values in these runs; name a swept key, or nfe")
    metrics = dict.fromkeys(key for table in tables for key in table.metrics)
    for key in set([options.y] if isinstance(options.y, str) else options.y or ()) - metrics.keys():
        raise UserError(f"report.y={key} is not in these runs; choose from {', '.join(metrics)}")
    for name in options.images or ():
        if not any(
            name in row.experiment.inputs and row.experiment.get_image_file("truth", name).is_file() for row in rows
        ):
            raise UserError(f"report.images names {name}, which no finished run has in truth/; give its file name")
