"""Whole reports, from their tables and figures."""

import base64
import io
import json
from collections.abc import Sequence
from pathlib import Path

from acdc_exp.report import tables as detailed
from acdc_exp.report.comparison_figure import Panel, load_panels
from acdc_exp.report.markup import escape_html, escape_latex, escape_markdown
from acdc_exp.report.options import ReportOptions
from acdc_exp.report.results import ResultTable

LATEX_PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage{booktabs,longtable,graphicx}
\usepackage[a4paper,landscape,margin=15mm]{geometry}
\setlength{\LTcapwidth}{\textwidth}
\begin{document}
\small
"""
HTML_HEAD = """<!doctype html>
<html lang=en><meta charset=utf-8><meta name=viewport content="width=device-width">
<title>acdc_exp report</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; background: white;
  max-width: 78rem; margin: 2rem auto; padding: 0 1rem }
h2 { font-size: 1.15rem; margin-top: 2.5rem }
.wide { overflow-x: auto }
table { border-collapse: collapse; border-block: 2px solid; font-variant-numeric: tabular-nums }
th { border-bottom: 1px solid }
th, td { padding: .2rem .7rem; text-align: right; white-space: nowrap }
tr > :first-child { text-align: left; white-space: normal }
tr:hover { background: #f1f4f8 }
th { cursor: pointer }
th[aria-sort=ascending]::after { content: " ▲" }
th[aria-sort=descending]::after { content: " ▼" }
.viewer label { display: inline-block; margin: .3rem 1rem .3rem 0 }
.viewer select { max-width: 22rem }
.stage { position: relative; width: min(100%, 44rem); overflow: hidden; cursor: crosshair; --split: 50%; --zoom: 1 }
.stage img { width: 100%; margin: 0; image-rendering: pixelated; scale: var(--zoom);
  transform-origin: var(--at, center) }
.stage div { position: absolute; inset: 0; overflow: hidden; clip-path: inset(0 0 0 var(--split)) }
.stage::after { content: ""; position: absolute; inset: 0 auto 0 var(--split); border-left: 1px solid gold }
img { display: block; max-width: 100%; margin: 1rem 0 }
.note { color: #555; font-size: .85rem; margin: .3rem 0 }
</style>
<h1>acdc_exp report</h1>
"""
VIEWER = """<div class=viewer data-images="%s">
<label>image <select></select></label><label>left <select></select></label><label>right <select></select></label><br>
<label>divide <input type=range></label><label>zoom <input type=range min=1 max=12 step=.1 value=1></label>
<div class=stage><img alt=left><div><img alt=right></div></div></div>"""
Figures = Sequence[Sequence[Path]]  # of each table


def render_markdown(tables: Sequence[ResultTable], figures: Figures, notes: Sequence[str]) -> str:
    parts = ["# acdc_exp report\n", *(f"{escape_markdown(note)}\n" for note in notes)]
    for table, files in zip(tables, figures, strict=True):
        parts += [detailed.render_markdown(table), *(f"![{file.stem}](figures/{file.name})\n" for file in files)]
    return "\n".join(parts)


def render_latex(tables: Sequence[ResultTable], paper_floats: Sequence[str], notes: Sequence[str]) -> str:
    parts = [LATEX_PREAMBLE, *(f"{text}\\clearpage" for text in paper_floats)]
    parts += [*(f"{escape_latex(note)}\n" for note in notes), *map(detailed.render_latex, tables)]
    return "\n".join([*parts, "\\end{document}\n"])


def _encode_data_url(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _render_viewer(table: ResultTable, options: ReportOptions) -> str:
    def encode_panel(panel: Panel) -> dict[str, str]:
        panel.image.save(file := io.BytesIO(), "PNG", compress_level=3)
        return {"label": f"{panel.label}  {panel.scores}", "src": _encode_data_url(file.getvalue())}

    panels = load_panels(table, options.images)
    images = [{"name": name, "panels": list(map(encode_panel, panels[name]))} for name in panels]
    return VIEWER % escape_html(json.dumps(images)) if images else ""


def render_html(tables: Sequence[ResultTable], figures: Figures, notes: Sequence[str], options: ReportOptions) -> str:
    contents = "".join(f"<li><a href=#t{index}>{escape_html(table.title)}</a>" for index, table in enumerate(tables))
    parts = [HTML_HEAD, *(f"<p>{escape_html(note)}</p>" for note in notes), f"<ul>{contents}</ul>"]
    for index, (table, files) in enumerate(zip(tables, figures, strict=True)):
        parts += [
            f"<section id=t{index}>",
            detailed.render_html(table),
            _render_viewer(table, options) if files else "",
        ]
        parts += [*(f'<img alt="{f.stem}" src="{_encode_data_url(f.read_bytes())}">' for f in files), "</section>"]
    script = Path(__file__).with_name("page.js").read_text("utf-8")
    return "\n".join([*parts, f"<script>\n{script}</script>", "</html>\n"])
