"""A numeric table in a text file. `csv` splits it and NumPy converts it; the code here finds the table's bounds."""

import csv
import re
from itertools import zip_longest
from pathlib import Path

import numpy as np

from acdc_exp.core.errors import UserError

MAX_TEXT_BYTES = 40_000_000
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|[+-]?(nan|inf)", re.IGNORECASE)
# A mistyped number, such as 0..5, (60) or O.5, or a marker for a missing one.
INVALID_NUMBER = re.compile(r"\W*\d.*|[OolI]+[.\d]+|O|#[A-Z/0]+[!?]?|[-?]|(?i:n/?a|null|none)")
QUALIFIED_NUMBER = re.compile(rf".*\s({NUMBER.pattern})", re.IGNORECASE)  # such as "about 5"
# Numbers are ASCII in every encoding, so the byte-order mark, undecodable bytes and UTF-16's zero bytes are dropped.
TRANSLATIONS = str.maketrans({"\0": None, "\ufeff": None, "\ufffd": None, "−": "-"})


def _split_cells(text: str, path: Path) -> np.ndarray:
    """Strings (lines, columns). With any other delimiter, a comma is a decimal mark."""
    lines = ["" if line.lstrip().startswith(("# ", "% ", "sep=")) else line for line in text.splitlines()]
    prefixes = (re.split(r"[^\W\d_eE]", line, maxsplit=1)[0] for line in lines)  # up to a title or a remark
    data = "\n".join([prefix for prefix in prefixes if re.search(r"\d", prefix)] or lines)
    delimiter = next((mark for mark in (";\t|" if re.search(r"\d +[-+]?\d", data) else ";\t|,") if mark in data), None)
    rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True) if delimiter else map(str.split, lines))
    if len(rows) * max(map(len, rows), default=0) > MAX_TEXT_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_TEXT_BYTES:,} cells; keep only a full grid of numbers")
    columns = zip_longest(*rows, fillvalue="")
    return np.array([[cell.strip().strip('" ').replace(",", ".") for cell in cells] for cells in columns], object).T


def _match_cells(pattern: re.Pattern[str], cells: np.ndarray) -> np.ndarray:
    return np.frompyfunc(pattern.fullmatch, 1, 1)(cells).astype(bool)


def _is_counter(cells: np.ndarray) -> bool:
    return len(cells) > 1 and any(list(cells) == list(map(str, range(start, start + len(cells)))) for start in (0, 1))


def _is_index(cells: np.ndarray, other_cells: np.ndarray) -> bool:
    """0, 1, 2, … along an edge could be kernel weights, unless it is long or unlike the other values."""
    if not _is_counter(cells) or not (values := other_cells[_match_cells(NUMBER, other_cells)].astype(float)).size:
        return False
    return len(cells) > 4 or (len(cells) > 2 and (values.max() <= 1 or (values != values.round()).any()))


def _find_table(cells: np.ndarray, is_number: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the table's rows and columns, without titles, footers, text columns, and row or column numbers."""
    is_filled, has_number = cells != "", is_number.any(1)
    is_value = is_number | _match_cells(INVALID_NUMBER, np.where(is_number, "", cells))
    is_text_column = (2 * is_value[has_number].sum(0) < is_filled[has_number].sum(0)) & (has_number.sum() > 1)
    columns = np.flatnonzero(is_filled[has_number].any(0) & ~is_text_column)
    # A line next to the table belongs to it if it has only invalid values, or only a remark.
    has_remark = (is_filled & is_text_column)[:, columns.min(initial=cells.shape[1]) :].any(1)
    has_only_values = (is_value | _match_cells(QUALIFIED_NUMBER, cells))[:, columns].all(1)
    is_data = np.where(is_filled[:, columns].any(1), has_only_values, has_remark)
    first, last = np.flatnonzero(has_number)[[0, -1]]
    rows = np.arange(first - is_data[first - 1 : first].any(), last + 1 + is_data[last + 1 : last + 2].any())
    rows = rows[is_filled[rows].any(1)]
    table = cells[np.ix_(rows, columns)]
    header = table[0, is_number[rows[0], columns]]
    has_corner = _is_counter(header) and _is_counter(table[1:, 0]) and len(header) < (table[1] != "").sum()
    top = int(has_corner or _is_index(header, table[1:]))
    left = int(has_corner or (len(columns) > 1 and _is_index(table[top:, 0], table[top:, 1:])))
    return rows[top:], columns[left:][(table[top:, left:] != "").any(0)]


def read_table(path: Path) -> np.ndarray:
    """The table as float64 (rows, columns). An invalid or missing value is a UserError that names its line."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_TEXT_BYTES:,} bytes for text; save it as .npy")
    cells = _split_cells(path.read_text("utf-8", "replace").translate(TRANSLATIONS), path)
    if not (is_number := _match_cells(NUMBER, cells)).any():
        raise UserError(f"{path} holds no numbers; give an image, a .npy, .npz or .mat file, or a text table")
    rows, columns = _find_table(cells, is_number)
    if not columns.size:
        raise UserError(f"{path} has no column of numbers; keep only a full grid of numbers")
    table = cells[np.ix_(rows, columns)]
    for row, column in np.argwhere(~is_number[np.ix_(rows, columns)]):
        problem = f"has {cell!r}, which is not a number" if (cell := table[row, column]) else "has an empty cell"
        raise UserError(f"line {rows[row] + 1} of {path} {problem}; keep only a full grid of numbers")
    return table.astype(float)
