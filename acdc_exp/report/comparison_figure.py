"""Image figures: each method's result with its scores and a zoomed inset, and the stages of the AC-DC denoiser."""

import math
from collections.abc import Sequence
from pathlib import Path
from textwrap import wrap
from typing import NamedTuple

import numpy as np
import scipy.ndimage
from matplotlib.figure import Figure
from PIL import Image, ImageDraw

from acdc_exp.core.errors import UserError
from acdc_exp.report.grid import make_image_row
from acdc_exp.report.options import ReportOptions, ZoomBox
from acdc_exp.report.plots import FONT_SIZE, save_figure
from acdc_exp.report.results import ResultRow, ResultTable

DEFAULT_IMAGE_COUNT, MAX_METHODS = 2, 40
MIN_SIZE, MAX_SIZE = 256, 1024  # in pixels; a smaller image is enlarged by an integer factor, and a larger one reduced
MIN_PANEL_WIDTH, GAP, LINE_HEIGHT, CHARACTER_WIDTH = 1.05, 0.03, 1.25 * FONT_SIZE / 72, 0.58 * FONT_SIZE / 72  # inches
INSET_FRACTION = 3 / 7  # of the image's shorter side
BOX_COLOUR = (255, 214, 0)
STAGES = {"input": "Input x + u", "ac": "After AC", "dc": "After DC", "output": "Denoised"}


class Panel(NamedTuple):
    label: str
    scores: str
    image: Image.Image


def _format_image_scores(table: ResultTable, row: ResultRow, name: str) -> tuple[str, str]:
    """The headings and the values of the image's first three metrics, on the first seed."""
    records = row.experiment.rows
    (record,) = records[(records["image"] == name) & (records["run"] == (row.kind or "0"))].to_dict("records") or [{}]
    metrics = [(key, metric) for key, metric in table.metrics.items() if metric.function and not metric.network]
    metrics = (metrics or [item for item in table.metrics.items() if not item[1].network])[:3]
    values = (format(record.get(key, math.nan), metric.number_format) for key, metric in metrics)
    return "/".join(metric.heading for _, metric in metrics), "/".join(values)


def _select_images(rows: Sequence[ResultRow], names: Sequence[str] | None, kind: str) -> list[str]:
    """Those of the `names` that the first row has under `kind`; by default, a few at even intervals."""
    experiment = rows[0].experiment
    available = [name for name in names or sorted(experiment.inputs) if experiment.get_image_file(kind, name).is_file()]
    if names:
        return [name for name in available if name in experiment.inputs]
    return available[:: max(len(available) // DEFAULT_IMAGE_COUNT, 1)][:DEFAULT_IMAGE_COUNT]


def _load_images(table: ResultTable, files: Sequence[Path], texts: Sequence[tuple[str, str]]) -> list[Panel]:
    images = make_image_row(files, lambda size: min(size * math.ceil(MIN_SIZE / size), MAX_SIZE), table.damaged_files)
    return [Panel(*text, image) for text, image in zip(texts, images, strict=False) if image]


def load_panels(table: ResultTable, names: Sequence[str] | None) -> dict[str, list[Panel]]:
    """For each image: the ground truth, the measurement and the results of the first seed, all at one size."""
    rows, panels = table.finished_rows[:MAX_METHODS], {}
    references = [file for row in rows if (file := row.experiment.parts[0].path / "reference.png").is_file()][:1]
    for name in _select_images(rows, names, "truth") if rows else ():
        scores = [_format_image_scores(table, row, name) for row in rows]
        files = [rows[0].experiment.get_image_file(kind, name) for kind in ("truth", "measured")] + references
        texts = [("Ground truth", scores[0][0]), ("Measurement", ""), ("Reference", "")][: len(files)]
        files += [row.experiment.get_image_file(f"restored/{row.kind}", name) for row in rows]
        texts += [(row.label, values) for row, (_, values) in zip(rows, scores, strict=True)]
        panels[name] = _load_images(table, files, texts)
    return {name: loaded for name, loaded in panels.items() if loaded}


def find_most_different_box(images: Sequence[Image.Image], size: int) -> ZoomBox:
    """The square of `size` pixels with the highest standard deviation between the `images`."""
    deviation = np.stack([np.asarray(image.convert("L"), np.float32) for image in images]).std(0)
    sums = scipy.ndimage.uniform_filter(deviation, size, origin=-(size // 2))
    interior = sums[: len(sums) - size + 1, : sums.shape[1] - size + 1]
    top, left = np.unravel_index(interior.argmax(), interior.shape)
    return int(left), int(top), size


def _scale_box(box: ZoomBox, truth_file: Path, displayed_width: int) -> ZoomBox:
    with Image.open(truth_file) as truth:
        (width, height), scale = truth.size, displayed_width / truth.width
    if box[0] + box[2] > width or box[1] + box[2] > height:
        raise UserError(f"report.zoom={list(box)} exceeds {truth_file.name}, which is {width}×{height}")
    return round(box[0] * scale), round(box[1] * scale), max(round(box[2] * scale), 1)


def _add_insets(panels: Sequence[Panel], box: ZoomBox | None) -> list[Panel]:
    width, height = panels[0].image.size
    results = [panel.image for panel in panels[1:] if panel.scores]
    compared = results if len(results) > 1 else [panels[0].image, panels[-1].image]
    left, top, size = box or find_most_different_box(compared, max(min(width, height) // 7, 1))
    inset = max(round(INSET_FRACTION * min(width, height)), 1)
    # The inset goes in the corner that is farthest from the box.
    x, y = (0 if 2 * start + size > length else length - inset for start, length in ((left, width), (top, height)))
    marked = []
    for panel in panels:
        image = panel.image.copy()
        image.paste(image.crop((left, top, left + size, top + size)).resize((inset, inset), 0), (x, y))
        for corners in ((left, top, left + size - 1, top + size - 1), (x, y, x + inset - 1, y + inset - 1)):
            ImageDraw.Draw(image).rectangle(corners, outline=BOX_COLOUR, width=max(width // 128, 1))
        marked.append(panel._replace(image=image))
    return marked


def _draw_panels(groups: Sequence[Sequence[Panel]], path: Path, width: float) -> None:
    """Each group starts a row of a figure `width` inches wide. The PDF has every pixel, and its captions are text."""
    panel_count = max(map(len, groups))
    column_count = math.ceil(panel_count / math.ceil(panel_count / int(width / MIN_PANEL_WIDTH)))
    panel_width, placements, bottom = (width + GAP) / column_count - GAP, [], 0.0
    for row in (
        group[start : start + column_count] for group in groups for start in range(0, len(group), column_count)
    ):
        line_length = int(panel_width / CHARACTER_WIDTH)
        captions = [[*wrap(panel.label, line_length), *wrap(panel.scores, line_length + 2)] for panel in row]
        bottom += (height := panel_width * row[0].image.height / row[0].image.width)
        placements += [(index, bottom, height, row[index].image, captions[index]) for index in range(len(row))]
        bottom += LINE_HEIGHT * max(map(len, captions)) + 2 * GAP
    figure = Figure(figsize=(width, bottom))
    for index, edge, height, image, lines in placements:
        left = index * (panel_width + GAP)
        axes = figure.add_axes((left / width, 1 - edge / bottom, panel_width / width, height / bottom))
        axes.imshow(image, interpolation="none", aspect="auto")
        axes.set_axis_off()
        position = (left + panel_width / 2) / width, 1 - (edge + GAP) / bottom
        figure.text(*position, "\n".join(lines), ha="center", va="top", parse_math=False)
    save_figure(figure, path, max(max(group[0].image.width for group in groups) / panel_width, 150))


def draw_comparison(table: ResultTable, path: Path, options: ReportOptions) -> bool:
    """Returns whether the table has images to draw."""
    boxes, groups = dict(zip(options.images or (), options.zoom, strict=False)), []
    for name, panels in load_panels(table, options.images).items():
        truth_file, box = table.finished_rows[0].experiment.get_image_file("truth", name), boxes.get(name)
        groups.append(_add_insets(panels, box and _scale_box(box, truth_file, panels[0].image.width)))
    if groups:
        _draw_panels(groups, path, options.width)
    return bool(groups)


def draw_stages(table: ResultTable, path: Path, options: ReportOptions) -> bool:
    """Of the first method that has saved them. Returns whether there is one."""
    texts = [(label, "") for label in ("Ground truth", *STAGES.values())]
    kinds = ["truth", *(f"stages/{stage}" for stage in STAGES)]
    for row in table.finished_rows:
        names = (
            _select_images([row], options.images, "stages/ac")
            if (row.experiment.parts[0].path / "stages").is_dir()
            else []
        )
        files = [[row.experiment.get_image_file(kind, name) for kind in kinds] for name in names]
        if groups := list(filter(None, (_load_images(table, image_files, texts) for image_files in files))):
            _draw_panels(groups, path, options.width)
            return True
    return False
