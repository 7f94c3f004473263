"""The terminal: a progress bar, and tables. Users' text is never read as markup."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bar
from rich.table import Table
from rich.text import Text

Progress = Callable[[float], None]
COLUMN_FORMATS = {
    "psnr": ".2f",
    "psnr_y": ".2f",
    "psnr_turned": ".2f",
    "nfe": ".0f",
    "backward": ".0f",
    "seconds": ".2f",
    "missing": ".1%",
    "noise_255": ".1f",
    "residual_255": ".1f",
}


def print_message(message: str, stderr: bool = False) -> None:
    Console(soft_wrap=True, stderr=stderr).print(Text(escape_unprintable(message)))


def escape_unprintable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


@contextmanager
def progress_bar(label: str, total: float, start: float = 0, shown: bool | None = None) -> Iterator[Progress]:
    """Yields a function that takes the completed amount of `total`. By default only a terminal shows the bar."""
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("left"),
    )
    with Bar(
        *columns,
        console=console,
        transient=True,
        disable=not (console.is_terminal if shown is None else shown),
        speed_estimate_period=600,
        refresh_per_second=2,
    ) as bar:
        task = bar.add_task(label, total=total, completed=int(start))
        yield lambda done: bar.update(task, completed=done)


def make_subprogress(progress: Progress, start: float, length: float) -> Progress:
    """Map a fraction from 0 to 1 onto the interval of `progress` that has this `start` and `length`."""
    return lambda fraction: progress(start + fraction * length)


def show_table(title: str, columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    def format_cell(column: str, value: Any) -> Text:
        if value is None or value != value:
            return Text("")
        text = format(value, COLUMN_FORMATS.get(column, ".4g")) if isinstance(value, float) else str(value)
        return Text(escape_unprintable(text))

    table = Table(title=Text(escape_unprintable(title)), title_justify="left")
    for index, column in enumerate(columns):
        table.add_column(Text(column), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(format_cell(column, row.get(column)) for column in columns))
    Console().print(table)
