"""Figures that are saved with their numbers: NAME.png and NAME.pdf, and NAME.csv beside them."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image

from acdc_exp.core.files import write_atomically, write_csv
from acdc_exp.report.options import COLUMN_WIDTH, TEXT_WIDTH

DPI = 200
FONT_SIZE = 7  # in points, at the figure's own width
STYLE: Any = {"font.size": FONT_SIZE, "axes.titlesize": FONT_SIZE, "axes.linewidth": 0.6, "lines.linewidth": 1}
STYLE |= {"lines.markersize": 3.5, "legend.frameon": False, "pdf.fonttype": 42}  # TrueType, as publishers require
apply_style = rc_context(STYLE)  # a decorator


class Curve(NamedTuple):
    panel: str
    series: str
    x: Any  # sequences of numbers
    y: Any


def save_figure(figure: Figure, path: Path, dpi: float = DPI) -> None:
    """As PNG and as PDF. Call it under `apply_style`."""
    for suffix in ("png", "pdf"):
        with write_atomically(path.with_suffix(f".{suffix}")) as file:
            figure.savefig(file, format=suffix, dpi=dpi)
        figure.set_layout_engine("none")  # the layout is computed once


@apply_style
def plot_curves(
    path: Path, curves: Sequence[Curve], columns: int = 3, points: Collection[str] = (), **axes_settings: Any
) -> None:
    """One panel for each name. The series in `points` are drawn as dots; `axes_settings` go to Axes.set."""
    panels, series = (list(dict.fromkeys(curve[field] for curve in curves)) for field in (0, 1))
    columns = min(columns, len(panels))
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(COLUMN_WIDTH if columns == 1 else TEXT_WIDTH, 2.3 * rows), layout="constrained")
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(rows, columns, index + 1, **axes_settings)
        for _, name, x, y in (curve for curve in curves if curve.panel == panel):
            style = "." if name in points else "--" if "bound" in name else "-"
            axes.plot(x, y, style, color=f"C{series.index(name)}", label=name)
        axes.set_title(panel, parse_math=False)
        axes.grid(alpha=0.25)
        axes.legend()
    save_figure(figure, path.with_suffix(".png"))
    numbers = (
        {"panel": curve.panel, "series": curve.series, "x": float(x), "y": float(y)}
        for curve in curves
        for x, y in zip(curve.x, curve.y, strict=True)
    )
    write_csv(path.with_suffix(".csv"), Curve._fields, numbers)


class Shown(NamedTuple):
    image: str
    column: str
    file: Path
    scores: dict[str, float]


@apply_style
def plot_images(path: Path, rows: Sequence[Sequence[Shown]]) -> None:
    figure = Figure(figsize=(TEXT_WIDTH, (TEXT_WIDTH / len(rows[0]) + 0.3) * len(rows)), layout="constrained")
    cells = [cell for row in rows for cell in row]
    for axes, cell in zip(figure.subplots(len(rows), len(rows[0]), squeeze=False).flat, cells, strict=True):
        with Image.open(cell.file) as image:
            levels = np.asarray(image)
        axes.imshow(levels, "gray", vmin=0, vmax=np.iinfo(levels.dtype).max, interpolation="nearest")
        scores = ", ".join(f"{name.upper()} {value:.3g}" for name, value in cell.scores.items())
        axes.set_title(f"{cell.column}\n{scores}", parse_math=False)
        axes.set_axis_off()
    save_figure(figure, path.with_suffix(".png"))
    numbers = [{"image": cell.image, "column": cell.column} | cell.scores for cell in cells if cell.scores]
    write_csv(path.with_suffix(".csv"), list(numbers[0]) if numbers else ["image", "column"], numbers)
