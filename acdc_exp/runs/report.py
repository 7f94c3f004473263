"""mode=report: tables and figures from the run directories under `input`."""

import re
from dataclasses import dataclass
from pathlib import Path

from acdc_exp.config import options
from acdc_exp.config.job import Job
from acdc_exp.core.display import print_message
from acdc_exp.core.files import remove_file, write_csv, write_text
from acdc_exp.report import documents, legend, paper
from acdc_exp.report.collect import collect
from acdc_exp.report.figures import FIGURE_NAMES, Plotter, check_figure_options
from acdc_exp.report.options import ReportOptions
from acdc_exp.report.results import ResultTable, build_tables
from acdc_exp.report.tables import build_records
from acdc_exp.store.backups import guard_directory
from acdc_exp.store.tracking import open_wandb_run

MAX_ILLUSTRATED_TABLES = 24  # a figure takes far longer than a table, and enlarges report.html


@dataclass(frozen=True)
class Options(options.Options):
    input: Path | None
    report: ReportOptions


def _write_figures(tables: list[ResultTable], directory: Path, settings: ReportOptions) -> list[list[Path]]:
    for old in directory.glob("table*.p[nd][gf]"):
        if re.fullmatch(rf"table\d+_\w+_({'|'.join(FIGURE_NAMES)})", old.stem):
            remove_file(old)
    figures: list[list[Path]] = [[] for _ in tables]
    plotter = Plotter(tables, settings)
    for index, table in enumerate(tables[:MAX_ILLUSTRATED_TABLES]):
        task = re.sub(r"\W", "_", table.rows[0].experiment.identity["task"]["name"], flags=re.ASCII)
        figures[index] += plotter.draw_figures(table, directory / f"table{index + 1}_{task}")
    return figures


def run(job: Job[Options]) -> None:
    root = job.options.input or Path("outputs")
    with guard_directory(output_directory := job.options.out or root / "report"):
        _write_report(job, root, output_directory)


def _write_report(job: Job[Options], root: Path, out: Path) -> None:
    settings, (experiments, unreadable) = job.options.report, collect(root)
    tables = build_tables(experiments, settings)
    check_figure_options(tables, settings)
    notes = [f"Left out: {line}" for line in unreadable]
    if len(tables) > MAX_ILLUSTRATED_TABLES:
        notes.append(f"Only the first {MAX_ILLUSTRATED_TABLES} tables have figures; report on a subdirectory for more.")
    figures, records = _write_figures(tables, out / "figures", settings), list(build_records(tables))
    notes += [f"Damaged: {file}; run its job again to replace it." for table in tables for file in table.damaged_files]
    preface = [legend.describe_detailed_tables(tables), *notes]

    columns = list(dict.fromkeys(key for record in sorted(records, key=len, reverse=True) for key in record))
    write_csv(out / "report.csv", columns, records)
    pages = paper.build_paper_tables(tables, settings)
    paper_floats = paper.render_latex(pages)
    write_text(out / "paper.md", "\n".join(paper.render_markdown(page) for name in pages for page in pages[name]))
    write_text(out / "paper.tex", "\n".join(paper_floats))
    write_text(out / "report.md", documents.render_markdown(tables, figures, preface))
    write_text(out / "report.tex", documents.render_latex(tables, paper_floats, preface))
    write_text(out / "report.html", documents.render_html(tables, figures, preface, settings))
    with open_wandb_run(job.options.wandb, out, {"mode": "report", "input": str(root)}, ["report"]) as logger:
        logger.table("tables", columns, records)
        for file in (file for files in figures for file in files):
            logger.log_image(file.stem, file)
    for note in (*notes, *(f"{table.title}: {note}" for table in tables for note in table.notes)):
        print_message(note)
    print_message(
        f"{len(experiments)} runs in {len(tables)} tables: {out / 'report.html'}, with paper.tex and figures/ beside it"
    )
