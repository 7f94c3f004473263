"""Figures of runs with `samples=N`: the samples themselves, and their calibration curves."""

from pathlib import Path

import torch
from torch import Tensor

from acdc_exp.core.errors import UserError
from acdc_exp.data.images import read_image
from acdc_exp.metrics.samples import compute_calibration
from acdc_exp.report.collect import Experiment
from acdc_exp.report.grid import make_image_row, save_grid
from acdc_exp.report.results import ResultRow, ResultTable

MAX_CALIBRATION_IMAGES, MAX_SHOWN_SAMPLES, MAX_SHOWN_ROWS = 16, 4, 12


def list_sampling_rows(table: ResultTable) -> list[ResultRow]:
    return [row for row in table.finished_rows if not row.kind and row.experiment.identity.get("samples")]


def _list_sample_files(experiment: Experiment, name: str) -> list[Path]:
    kinds = ["restored", *(f"restored/run{index}" for index in range(1, experiment.identity["runs"]))]
    return [experiment.get_image_file(kind, name) for kind in kinds]


def measure_calibration(experiment: Experiment) -> Tensor | None:
    """Nominal and observed coverage, as (2, intervals), over the first images whose files can be read."""
    curves = []
    for name in sorted(experiment.inputs)[:MAX_CALIBRATION_IMAGES]:
        try:
            truth, *samples = (
                read_image(file).pixels
                for file in (experiment.get_image_file("truth", name), *_list_sample_files(experiment, name))
            )
        except (UserError, OSError):
            continue
        curves.append(torch.stack(compute_calibration(torch.stack(samples), truth)))
    return torch.stack(curves).mean(0) if curves else None


def draw_samples(table: ResultTable, path: Path, name: str | None) -> bool:
    """One row for each method, on the image `name` or else the first."""
    rows, labels = [], []
    sampling_rows = list_sampling_rows(table)[:MAX_SHOWN_ROWS]
    count = min([MAX_SHOWN_SAMPLES, *(row.experiment.identity["runs"] for row in sampling_rows)])
    for row in sampling_rows:
        experiment = row.experiment
        image = name if name and name in experiment.inputs else min(experiment.inputs)
        files = [experiment.get_image_file(kind, image) for kind in ("truth", "measured", "restored/mean", "spread")]
        if images := make_image_row(files + _list_sample_files(experiment, image)[:count], 192):
            rows.append(images)
            labels.append(row.label)
    if rows:
        save_grid(path, ["truth", "measurement", "mean", "std", *count * ["sample"]], rows, labels)
    return bool(rows)
