"""Escaping text for Markdown, LaTeX and HTML, and marking the best and second-best cells."""

import html
import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

LATEX_SYMBOLS = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    "°": r"$^\circ$",
    "–": "--",
    "≥": r"$\geq$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "→": r"$\to$",
    "×": r"$\times$",
    "Δ": r"$\Delta$",
    "Π": r"$\Pi$",
    "σ": r"$\sigma$",
}


class Cell(NamedTuple):
    text: str
    rank: int | None = None


def _replace_unprintable(text: str) -> str:
    text = unicodedata.normalize("NFC", text)
    return text if text.isprintable() else "".join(character if character.isprintable() else " " for character in text)


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", _replace_unprintable(text))


def escape_latex(text: str) -> str:
    def escape_character(character: str) -> str:
        # pdfLaTeX supports the accented Latin letters, and stops at most other characters.
        base = unicodedata.normalize("NFD", character)[0]
        is_supported = character.isascii() or (
            character.isalpha() and (ord(character) < 0x100 or (ord(character) < 0x180 and base.isascii()))
        )
        return LATEX_SYMBOLS.get(character, character if is_supported else f"{{[}}U+{ord(character):04X}{{]}}")

    parts = re.split("(?<=-)(?=-)", _replace_unprintable(text))  # consecutive hyphens would become a dash
    return re.sub(r"^-(?=\d)", "$-$", "{}".join("".join(map(escape_character, part)) for part in parts))


def escape_html(text: str) -> str:
    return html.escape(_replace_unprintable(text))


class Markup(NamedTuple):
    escape: Callable[[str], str]
    rank_templates: dict[int | None, str]

    def format_cell(self, cell: Cell) -> str:
        return self.rank_templates.get(cell.rank, "%s") % self.escape(cell.text)


MARKDOWN = Markup(escape_markdown, {1: "**%s**", 2: "<ins>%s</ins>"})
LATEX = Markup(escape_latex, {1: r"\textbf{%s}", 2: r"\underline{%s}"})
HTML = Markup(escape_html, {1: "<strong>%s</strong>", 2: "<u>%s</u>"})
