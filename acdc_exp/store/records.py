"""Per-image results. A record is written last and marks its image as done; the CSV files derive from them."""

import json
import shutil
import time
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from acdc_exp.core.errors import UserError
from acdc_exp.core.files import compute_file_digest, remove_file, write_atomically, write_csv, write_text
from acdc_exp.data.files import open_image_file
from acdc_exp.data.files.png import write_png
from acdc_exp.data.images import ImageWithDepth, to_integers
from acdc_exp.engine.result import Result
from acdc_exp.engine.run import History
from acdc_exp.metrics.distribution import FEATURE_LOADERS
from acdc_exp.store.run_directory import RunDirectory

Row = dict[str, Any]
COST_COLUMNS = ("nfe", "backward", "seconds", "status")
FINISHED = ("ok", "mismatch")  # the statuses that come with a result


def make_unique_stems(names: Sequence[str], kept: Mapping[str, str]) -> dict[str, str]:
    """Each file's stem; or its whole name, numbered if need be, where stems clash in any letter case.

    Images that have results keep their stems, so that a new image never overwrites them.
    """
    stems, taken = dict(kept), {stem.casefold() for stem in kept.values()}
    counts = Counter(Path(name).stem.casefold() for name in names)
    for name in names:
        if name not in stems:
            stem = Path(name).stem
            candidates = chain(
                [stem] if counts[stem.casefold()] == 1 else [], [name], (f"{name}-{n}" for n in count(2))
            )
            stems[name] = next(candidate for candidate in candidates if candidate.casefold() not in taken)
            taken.add(stems[name].casefold())
    return stems


def load_record(file: Path) -> Row:
    try:
        return json.loads(file.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}


def _is_decodable(file: Path, page_count: int) -> bool:
    try:
        if file.suffix == ".npy":  # a scan's result may be complex, which the image reader rejects
            np.load(file, mmap_mode="r")
            return True
        with open_image_file(file) as stored:
            for series in stored.series:
                series.page(series.count - 1)
            return sum(series.count for series in stored.series) >= page_count
    except (UserError, ValueError, EOFError):
        return False


class Records:
    def __init__(self, directory: RunDirectory, names: Sequence[str], list_others: bool = False) -> None:
        """The tables list `names`, and with `list_others` whatever else the directory has results for."""
        self.directory = directory
        self.records: dict[str, Row] = {}  # without histories, which stay on disk
        kept = {}
        for file in (directory.path / "records").glob("*.json"):
            if record := load_record(file):
                self._cache_record(record)
                kept[record["image"]] = file.stem
        self.stems = make_unique_stems(names, kept)
        self.names = sorted(self.stems) if list_others else names
        self._next_refresh = 0.0
        self.locked: set[str] = set()  # tables that could not be replaced

    def _read(self, name: str) -> Row:
        return load_record(self.file("records", name, ".json"))

    def _cache_record(self, record: Row) -> None:
        self.records[record["image"]] = record | {"history": list(record["history"])}

    def file(self, kind: str, name: str, suffix: str = ".png") -> Path:
        return self.directory.path / kind / (self.stems[name] + suffix)

    def restored(self, name: str, run: int | str = 0, suffix: str | None = None) -> Path:
        kind = "restored" if run == 0 else f"restored/{run if isinstance(run, str) else f'run{run}'}"
        return self.file(kind, name, suffix or self.records.get(name, {}).get("suffix", ".png"))

    def get_page_file(self, name: str, digest: str, page: int) -> Path:
        return self.file("records", name, ".pages") / f"{digest[:16]}_{page}.npz"

    def save_maps(self, name: str, result: Result, index: int, page: str = "", unit: float = 1) -> None:
        """The spread of several runs and the likely error, where the result has them."""
        if result.spread is not None:
            spread = result.spread[index]
            save_array(self.file("spread", name, f"{page}.npy"), spread if result.samples is None else unit * spread)
            save_image(
                self.file("spread", name, f"{page}.png"),
                ImageWithDepth(8 * spread[: 3 if len(spread) == 3 else 1] - 1, 8),
            )
        if result.error is not None:
            save_array(self.file("uncertainty", name, f"{page}.npy"), unit * (error := result.error[index]))
            save_image(
                self.file("uncertainty", name, f"{page}.png"), ImageWithDepth(2 * error / (error.max() + 1e-30) - 1, 8)
            )

    def _get_result_sizes(self, name: str) -> list[int | None]:
        files = (self.restored(name, row["run"]) for row in self.records[name]["rows"])
        return [file.stat().st_size if file.is_file() else None for file in files]

    def list_resized_results(self, name: str) -> list[Path]:
        """The result files whose size differs from the recorded one, because they were edited or truncated."""
        record = self.records.get(name, {})
        if not record.get("sizes"):
            return []
        sizes = zip(record["rows"], self._get_result_sizes(name), record["sizes"], strict=True)
        return [self.restored(name, row["run"]) for row, size, recorded in sizes if size not in (None, recorded)]

    def is_damaged(self, name: str) -> bool:
        """An edited result is not damaged, as long as all its pages can be decoded."""
        files = self.list_resized_results(name)
        return not all(_is_decodable(file, self.records[name]["rows"][0].get("pages", 1)) for file in files)

    def is_done(self, name: str, digest: str) -> bool:
        """A result that has been lost or truncated is not done."""
        record = self.records.get(name)
        if record is None or record["sha256"] != digest or any(row["status"] not in FINISHED for row in record["rows"]):
            return False
        return all(self._get_result_sizes(name)) and not self.is_damaged(name)

    def forget(self, name: str) -> None:
        """Before an image is redone, so that its old record never describes new files."""
        if record := self.records.get(name):
            for suffix in (".json", *(f".{network}.npz" for network in FEATURE_LOADERS)):
                self.file("records", name, suffix).unlink(missing_ok=True)
            for row in record["rows"]:
                remove_file(self.restored(name, row["run"]))
            del self.records[name]

    def commit(
        self, name: str, digest: str | None, rows: list[Row], history: History | None = None, **more: Any
    ) -> None:
        record = {"image": name, "sha256": digest, "rows": rows, "history": history or {}, **more}
        self._cache_record(record)
        self.records[name]["sizes"] = record["sizes"] = self._get_result_sizes(name)
        write_text(self.file("records", name, ".json"), json.dumps(record))
        if all(row["status"] in FINISHED for row in rows):
            shutil.rmtree(self.file("records", name, ".pages"), ignore_errors=True)
        # Rewriting the tables after every image would take quadratic time.
        if (started := time.monotonic()) >= self._next_refresh:
            self.write_tables()
            self._next_refresh = started + 50 * (time.monotonic() - started)

    def update_record(self, name: str, **entries: Any) -> None:
        record: Row = self._read(name) | entries
        self.commit(record.pop("image"), record.pop("sha256"), **record)

    def rows(self, names: Sequence[str] | None = None) -> list[Row]:
        chosen = (name for name in (self.names if names is None else names) if name in self.records)
        return [{"image": name} | row for name in chosen for row in self.records[name]["rows"]]

    def columns(self) -> list[str]:
        scores = dict.fromkeys(key for row in self.rows() for key in row)
        return ["image", "run", *(key for key in scores if key not in ("image", "run", *COST_COLUMNS)), *COST_COLUMNS]

    def _write_table(self, name: str, columns: Sequence[str], rows: Iterable[Row]) -> bool:
        """Windows will not replace a file that a spreadsheet has open. The records hold everything meanwhile."""
        try:
            write_csv(self.directory.path / name, columns, rows)
            self.locked.discard(name)
        except PermissionError:
            self.locked.add(name)
        return name not in self.locked

    def write_tables(self) -> None:
        is_written = self._write_table("metrics.csv", self.columns(), self.rows())
        done = {name: self.records[name] for name in self.names if name in self.records}
        self.directory.save(
            table=compute_file_digest(self.directory.path / "metrics.csv") if is_written else "stale",
            inputs={name: record["sha256"] for name, record in done.items()},
            stems={name: self.stems[name] for name in done if self.stems[name] != Path(name).stem},
        )

    def write_history(self) -> History:
        """Write history.csv, an image at a time, and return each column's mean over the images."""
        columns = dict.fromkeys(key for record in self.records.values() for key in record["history"])
        sums: dict[str, Any] = defaultdict(float)
        counts: Counter[str] = Counter()

        def lines() -> Iterator[Row]:
            for name in filter(self.records.__contains__, self.names):
                history = self._read(name).get("history", {})
                for key, values in history.items():
                    if np.shape(sums[key]) in ((), (len(values),)):
                        sums[key] = sums[key] + np.array(values)
                        counts[key] += 1
                for iteration, values in enumerate(zip(*history.values(), strict=True)):
                    yield {"image": name, "iteration": iteration} | dict(zip(history, values, strict=True))

        self._write_table("history.csv", ["image", "iteration", *columns], lines())
        return {key: (total / counts[key]).tolist() for key, total in sums.items()}


def save_image(path: Path, image: ImageWithDepth) -> None:
    with write_atomically(path) as file:
        write_png(file, [to_integers(image)])


def save_page(path: Path, page: np.ndarray, row: Row) -> None:
    with write_atomically(path) as file:
        np.savez(file, page=page, row=json.dumps(row))


def load_page(path: Path) -> tuple[np.ndarray, Row] | None:
    try:
        with np.load(path) as kept:
            return kept["page"], json.loads(str(kept["row"]))
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        return None


def save_array(path: Path, array: Tensor) -> None:
    with write_atomically(path) as file:
        np.save(file, array.cpu().numpy())
