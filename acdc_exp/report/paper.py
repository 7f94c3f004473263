"""All result tables in a paper's layout: methods down, and datasets, tasks or noise levels across."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from acdc_exp.report.legend import DIFFERENCES_NOTE, describe_methods, describe_metrics, describe_symbols
from acdc_exp.report.markup import LATEX, MARKDOWN, Cell, escape_latex, escape_markdown
from acdc_exp.report.options import ReportOptions
from acdc_exp.report.results import ResultRow, ResultTable
from acdc_exp.report.tables import format_differences, format_scores, join_markdown_rows

# In characters of 8 pt. A table of MAX_WIDTH is scaled to 7 pt; a wider or longer one continues in another.
COLUMN_WIDTH, MAX_WIDTH, MAX_ROWS = 55, 132, 40
STATUS_TEXTS = {"not applicable": "n/a", "failed": "failed"}
MISSING = Cell("–")
Cells = dict[str, Cell]  # by heading
Grid = dict[str, dict[str, dict[str, tuple[ResultRow, Cells]]]]  # by section, row label and column group


class PaperTable(NamedTuple):
    caption: str
    row_heading: str
    headings: dict[str, list[str]]  # of each column group
    sections: dict[str, dict[str, list[Cell]]]  # by section and row label


def _capitalise(text: str) -> str:
    return text[:1].upper() + text[1:]


def _arrange_cells(
    tables: Sequence[ResultTable], across: str, format_row: Callable[[ResultTable, ResultRow], Cells]
) -> tuple[Grid, list[str]]:
    """The grid, and the facets that all tables share. Tables on different seeds are in different sections."""
    all_facets = [dict(table.facets) for table in tables]
    if across == "dataset" and len({facets["prior"] for facets in all_facets}) > 1:
        for facets in all_facets:  # each dataset may have its own prior
            facets["dataset"] += f" ({prior})" if (prior := facets.pop("prior")) else ""
    counts = [max(row.image_count for row in table.finished_rows) if table.finished_rows else 0 for table in tables]
    samples = {(facets["dataset"], count) for facets, count in zip(all_facets, counts, strict=True) if count}
    if len(samples) > len(dict(samples)):  # a dataset is used with several image counts
        all_facets = [facets | {"count": f"{count} images"} for facets, count in zip(all_facets, counts, strict=True)]
    shared = [key for key in all_facets[0] if key != across and len({facets[key] for facets in all_facets}) == 1]
    grid: Grid = defaultdict(lambda: defaultdict(dict))
    occupied = set()
    for table, facets in zip(tables, all_facets, strict=True):
        section = ", ".join(text for key, text in facets.items() if text and key not in (across, *shared))
        section = table.title if (section, facets.get(across)) in occupied else section  # other images, for example
        occupied.add((section, facets.get(across)))
        for row in table.rows + table.published_rows:
            if not (cells := format_row(table, row)):
                continue
            if across == "method":
                grid[""][_capitalise(section or facets["task"])][row.label] = row, cells
            else:
                grid[_capitalise(section)][row.label][_capitalise(facets[across])] = row, cells
    return grid, list(filter(None, map(all_facets[0].__getitem__, shared)))


def _select_headings(entries: Sequence[tuple[ResultRow, Cells]]) -> list[str]:
    """Those that at least half of the finished rows of a column group have."""
    finished = [cells for row, cells in entries if row.status == "ok"] or [cells for _, cells in entries]
    headings = [key for key in max(finished, key=len) if not key.startswith("Success")]
    filled = {key: sum(bool(cells.get(key, Cell("")).text) for cells in finished) for key in headings}
    return [key for key in headings if 2 * filled[key] >= len(finished)] or headings[:1]


def _select_cells(entry: tuple[ResultRow, Cells] | None, headings: Sequence[str]) -> list[Cell]:
    if entry is None:
        return [MISSING] * len(headings)
    row, cells = entry
    if row.status not in ("ok", "published"):
        return [Cell(STATUS_TEXTS.get(row.status, "unfinished")), *[MISSING] * (len(headings) - 1)]
    return [cells[key] if key in cells and cells[key].text else MISSING for key in headings]


def _slice_grid(grid: Grid, headings: dict[str, list[str]], caption: str, row_heading: str) -> PaperTable:
    sections = {
        section: {
            label: [cell for group in headings for cell in _select_cells(row.get(group), headings[group])]
            for label, row in rows.items()
            if row.keys() & headings.keys()
        }
        for section, rows in grid.items()
    }
    return PaperTable(caption, row_heading, headings, {section: rows for section, rows in sections.items() if rows})


def _estimate_width(table: PaperTable) -> float:
    """In characters."""
    rows = [[table.row_heading, *(key for keys in table.headings.values() for key in keys)]]
    rows += [
        [label, *(c.text for c in cells)] for section in table.sections.values() for label, cells in section.items()
    ]
    return sum(max(map(len, column)) + 1.5 for column in zip(*rows, strict=True))


def _paginate(grid: Grid, caption: str, row_heading: str) -> Iterator[PaperTable]:
    rows = [row for section in grid.values() for row in section.values()]
    column_pages: list[dict[str, list[str]]] = []
    for group in dict.fromkeys(group for row in rows for group in row):
        headings = {group: _select_headings([row[group] for row in rows if group in row])}
        if column_pages and _estimate_width(_slice_grid(grid, column_pages[-1] | headings, "", "")) <= MAX_WIDTH:
            column_pages[-1] |= headings
        else:
            column_pages.append(headings)
    for headings in column_pages:
        table = _slice_grid(grid, headings, caption, row_heading)
        page: dict[str, dict[str, list[Cell]]] = {}
        for section, section_rows in table.sections.items():
            items = list(section_rows.items())
            for start in range(0, len(items), MAX_ROWS):
                if page and sum(len(rows) + 1 for rows in page.values()) + len(items[start:]) > MAX_ROWS:
                    yield table._replace(sections=page)
                    page = {}
                page[section] = dict(items[start : start + MAX_ROWS])
        yield table._replace(sections=page)


def build_paper_tables(tables: Sequence[ResultTable], options: ReportOptions) -> dict[str, list[PaperTable]]:
    """The pages of "results" and, with `options.reference`, of "differences"."""
    across: str = options.across
    if across == "auto":
        varied = [key for key in ("dataset", "task", "noise") if len({table.facets[key] for table in tables}) > 1]
        across = varied[0] if varied else "dataset"
    row_heading = "Task" if across == "method" else "Method"
    grid, shared = _arrange_cells(tables, across, lambda table, row: format_scores(table, row, options.deviation))
    setting = f"{_capitalise('; '.join(shared))}. " if shared else ""
    notes = [*describe_symbols(tables, options.deviation), *describe_metrics(tables), *describe_methods(tables)]
    pages = {"results": list(_paginate(grid, setting + " ".join(notes), row_heading))}
    if references := dict.fromkeys(table.reference.label for table in tables if table.reference):
        caption = f"Paired differences from {' or '.join(references)}. {setting}{DIFFERENCES_NOTE}"
        grid = _arrange_cells(tables, across, format_differences)[0]
        pages["differences"] = list(_paginate(grid, " ".join([caption, *describe_metrics(tables)]), row_heading))
    return pages


def _stack_heading(heading: str) -> str:
    lines = map(escape_latex, heading.replace(" (", "\0(", 1).split("\0"))
    return r"\shortstack{" + r"\\".join(lines) + "}"


def _render_latex_page(table: PaperTable, label: str) -> str:
    def join_cells(cells: Sequence[str]) -> str:
        return " & ".join(cells) + r" \\"

    spans, rules, column_count = [""], "", 1
    for group, headings in table.headings.items():
        spans.append(rf"\multicolumn{{{len(headings)}}}{{c}}{{{_stack_heading(group)}}}")
        rules += rf"\cmidrule(lr){{{column_count + 1}-{column_count + len(headings)}}}"
        column_count += len(headings)
    body = []
    for section, rows in table.sections.items():
        body.append(r"\midrule")
        if section:
            body.append(rf"\multicolumn{{{column_count}}}{{l}}{{\emph{{{escape_latex(section)}}}}} \\")
        body += [join_cells([escape_latex(name), *map(LATEX.format_cell, cells)]) for name, cells in rows.items()]
    environment = "table" if _estimate_width(table) <= COLUMN_WIDTH else "table*"
    return "\n".join(
        [
            rf"\begin{{{environment}}}[tp]",
            r"\centering",
            rf"\caption{{{escape_latex(table.caption)}}}",
            rf"\label{{tab:{label}}}",
            r"\smallskip\footnotesize\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{1.1}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'c' * (column_count - 1)}}}",
            r"\toprule",
            join_cells(spans),
            rules,
            join_cells([table.row_heading, *(escape_latex(key) for keys in table.headings.values() for key in keys)]),
            *body,
            r"\bottomrule",
            r"\end{tabular}}",
            f"\\end{{{environment}}}\n",
        ]
    )


def render_latex(pages: dict[str, list[PaperTable]]) -> list[str]:
    """One float for each page, labelled tab:NAME, tab:NAME-2 and so on. They need booktabs and graphicx."""
    return [
        _render_latex_page(table, f"{name}-{number}" if number > 1 else name)
        for name, tables in pages.items()
        for number, table in enumerate(tables, 1)
    ]


def render_markdown(table: PaperTable) -> str:
    labels = ["Task"] * any(table.sections) + [table.row_heading]
    headings = [
        f"{escape_markdown(group)}<br>" * (key == keys[0]) + escape_markdown(key)
        for group, keys in table.headings.items()
        for key in keys
    ]
    body = [
        list(map(MARKDOWN.format_cell, [Cell("" if index else section)] * (len(labels) - 1) + [Cell(label), *cells]))
        for section, rows in table.sections.items()
        for index, (label, cells) in enumerate(rows.items())
    ]
    return f"{escape_markdown(table.caption)}\n\n{join_markdown_rows(labels + headings, body, len(labels))}"
