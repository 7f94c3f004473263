"""The detailed form of a result table, in Markdown, LaTeX, HTML and CSV."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from acdc_exp.metrics.catalog import HIGHEST, LOWEST, Metric
from acdc_exp.report.markup import HTML, LATEX, MARKDOWN, Cell, Markup
from acdc_exp.report.results import ResultRow, ResultTable
from acdc_exp.report.statistics import SIGNIFICANCE

ARROWS = {HIGHEST: "↑", LOWEST: "↓"}


def format_heading(metric: Metric) -> str:
    arrow = "" if metric.optimum is None else ARROWS.get(metric.optimum, f"→{metric.optimum:.3f}")
    return metric.heading + arrow


def _format_deviation(value: float, metric: Metric) -> str:
    return "" if math.isnan(value) else f" ± {value:{metric.number_format}}"


def _format_p_value(p_value: float | None) -> Cell:
    return Cell("" if p_value is None or math.isnan(p_value) else "<0.001" if p_value < 1e-3 else f"{p_value:.3f}")


def format_scores(table: ResultTable, row: ResultRow, deviation: str | None) -> dict[str, Cell]:
    """The row's cells by heading. `deviation` names the attribute of Score that follows the ± sign, if any."""
    cells = {}
    for key, metric in table.metrics.items():
        cells[format_heading(metric)] = Cell("")
        if score := row.scores.get(key):
            text = format(score.mean, metric.number_format)
            text += _format_deviation(getattr(score, deviation), metric) if deviation else ""
            text += "†" * ((score.p_value or 0) >= SIGNIFICANCE) + "‡" * row.was_tuned_here
            cells[format_heading(metric)] = Cell(text, score.rank)
    nfe, backward, seconds = map(row.costs.get, ("nfe", "backward", "seconds"))
    return cells | {
        "NFE": Cell("" if nfe is None else f"{nfe:.0f}" + (f"+{backward:.0f}" if backward else "")),
        "Seconds": Cell("" if seconds is None else f"{seconds:.{3 if seconds < 0.1 else 2 if seconds < 10 else 0}f}"),
    }


def format_differences(table: ResultTable, row: ResultRow) -> dict[str, Cell]:
    cells: dict[str, Cell] = {}
    for key, metric in table.metrics.items():
        if key in row.scores and (difference := row.scores[key].difference):
            text = f"{difference.mean:+{metric.number_format}}{_format_deviation(difference.interval, metric)}"
            cells |= {f"Δ{metric.heading}": Cell(text), f"p ({metric.heading})": _format_p_value(difference.p_value)}
    return cells


def _format_details(table: ResultTable, row: ResultRow) -> dict[str, Cell]:
    first_score = row.scores.get(next(iter(table.metrics), ""))
    return format_scores(table, row, "interval") | {
        "p": _format_p_value(first_score.p_value if first_score else None),
        "n": Cell(str(row.image_count or "")),
        "Preset": Cell(row.origin if row.experiments else ""),
        "Published PSNR / SSIM / LPIPS": Cell(" / ".join(f"{value:g}" for value in row.published_scores.values())),
        "Status": Cell("" if row.status == "ok" else row.status),
    }


def _build_grids(table: ResultTable, markup: Markup) -> Iterator[tuple[str, list[list[str]]]]:
    """The title and the rows, heading first, of the scores and of any differences. Empty columns are left out."""
    grids = {table.title: {row.label: _format_details(table, row) for row in table.rows + table.published_rows}}
    differences = {row.label: cells for row in table.rows if (cells := format_differences(table, row))}
    if table.reference and differences:
        grids[f"Paired differences from {table.reference.label}"] = differences
    for title, rows in grids.items():
        headings = dict.fromkeys(heading for cells in rows.values() for heading in cells)
        columns = [key for key in headings if any(cells.get(key, Cell("")).text for cells in rows.values())]
        body = [[Cell(label), *(cells.get(key, Cell("")) for key in columns)] for label, cells in rows.items()]
        grid = [list(map(Cell, ["Method", *columns])), *body]
        yield markup.escape(title), [list(map(markup.format_cell, row)) for row in grid]


def _list_notes(table: ResultTable, markup: Markup) -> list[str]:
    failures = [
        (row.label, e.reason) for row in table.rows if not row.kind for e in row.experiments if e.status != "ok"
    ]
    notes = [*(f"{label}: {reason}" for label, reason in dict.fromkeys(failures) if reason), *table.notes]
    return list(map(markup.escape, notes))


def join_markdown_rows(heading: Sequence[str], body: Sequence[Sequence[str]], label_count: int = 1) -> str:
    alignment = [":--"] * label_count + ["--:"] * (len(heading) - label_count)
    return "".join(f"| {' | '.join(row)} |\n" for row in (heading, alignment, *body))


def render_markdown(table: ResultTable) -> str:
    parts = [f"## {title}\n\n{join_markdown_rows(rows[0], rows[1:])}" for title, rows in _build_grids(table, MARKDOWN)]
    return "\n".join([*parts, *(f"- {note}\n" for note in _list_notes(table, MARKDOWN))])


def render_latex(table: ResultTable) -> str:
    lines = []
    for title, rows in _build_grids(table, LATEX):
        heading, *body = (" & ".join(row) + r" \\" for row in rows)
        lines += [rf"\begin{{longtable}}{{l{'r' * (len(rows[0]) - 1)}}}", rf"\caption{{{title}}} \\"]
        lines += [r"\toprule", heading, r"\midrule", *body, r"\bottomrule", "\\end{longtable}\n"]
    return "\n".join([*lines, *(f"{note}\n" for note in _list_notes(table, LATEX))])


def render_html(table: ResultTable) -> str:
    lines = []
    for title, (heading, *body) in _build_grids(table, HTML):
        lines += [
            f"<h2>{title}</h2><div class=wide><table><thead><tr><th>{'</th><th>'.join(heading)}</th></tr></thead>"
        ]
        lines += [*(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in body), "</table></div>"]
    return "\n".join([*lines, *(f"<p class=note>{note}</p>" for note in _list_notes(table, HTML))])


def build_records(tables: Sequence[ResultTable]) -> Iterator[dict[str, Any]]:
    """The rows of report.csv."""
    for table in tables:
        for row in table.rows:
            identity = row.experiment.identity
            record = {"table": table.title} | {group: identity[group]["name"] for group in ("task", "dataset", "prior")}
            record |= {"method": row.label, "preset": identity["preset"], "status": row.status, "n": row.image_count}
            record |= {"seeds": " ".join(str(experiment.seed) for experiment in row.experiments)}
            record |= {"tuned_on_these_images": True} if row.was_tuned_here else {}
            for key, score in row.scores.items():
                values = {"": score.mean, "_ci95": score.interval, "_std": score.std, "_seed_std": score.seed_std}
                extras = {"_rank": score.rank, "_p": score.p_value}
                extras |= dict(zip(("_diff", "_diff_ci95", "_diff_p_holm"), score.difference or (), strict=False))
                record |= {key + suffix: value for suffix, value in (values | extras).items()}
            yield record | row.costs | {f"published_{key}": value for key, value in row.published_scores.items()}
