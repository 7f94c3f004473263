"""From run directories to experiments, with their shards merged."""

import hashlib
import io
import json
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from acdc_exp.config.settings import Settings, without
from acdc_exp.core.errors import UserError, get_first_line
from acdc_exp.core.files import escape_csv_cell
from acdc_exp.store.manifest import read_manifest
from acdc_exp.store.records import load_record


def serialise(*values: object) -> str:
    return json.dumps(values, sort_keys=True)


@dataclass
class Shard:
    """One run directory."""

    path: Path
    manifest: Settings
    rows: pd.DataFrame  # of its finished images

    def read_curves(self) -> dict[str, list[float]]:
        """Means over the images at each iteration, from the records if curves.json is lost or damaged."""
        if curves := load_record(self.path / "curves.json"):
            return curves
        histories = [
            record["history"] for record in map(load_record, self.path.glob("records/*.json")) if record.get("history")
        ]
        return {
            key: np.mean([history[key] for history in histories], 0).tolist()
            for key in (histories[0] if histories else ())
        }

    def get_file(self, kind: str, name: str, suffix: str) -> Path:
        stem = self.manifest.get("stems", {}).get(name, Path(name).stem)
        return self.path / kind / f"{stem}{suffix}"


@dataclass(eq=False)
class Experiment:
    """One method on one task, dataset and seed."""

    parts: list[Shard]

    @property
    def manifest(self) -> Settings:
        return self.parts[0].manifest

    @property
    def identity(self) -> Settings:
        return self.manifest["identity"]

    @property
    def uses_prior(self) -> bool:
        return self.manifest.get("uses_prior", True)

    @property
    def seed(self) -> int:
        return self.identity["seed"]

    @property
    def measurement(self) -> Settings:
        """The settings that, with the inputs and the seed, determine what is measured and scored."""
        dataset = {"size": self.identity["dataset"]["size"]}
        return {"task": self.identity["task"], "dataset": dataset, "crop": self.identity.get("crop", 0)}

    @cached_property
    def settings(self) -> Settings:
        """Those of the method, with its prior if it uses one."""
        settings = without(self.identity, "task", "dataset", "crop", "seed", "shard", "shards")
        settings |= self.manifest.get("budget", {})
        if not self.uses_prior:
            return without(settings, "prior")
        return settings | {key: self.manifest.get(key) for key in ("precision", "weights")}

    @cached_property
    def was_tuned_on_its_inputs(self) -> bool:
        digests = {str(digest)[:12] for digest in self.inputs.values()}
        return not digests.isdisjoint(self.identity["baseline"].get("tuned_on", ()))

    @cached_property
    def rows(self) -> pd.DataFrame:
        return self.parts[0].rows if len(self.parts) == 1 else pd.concat([part.rows for part in self.parts])

    @cached_property
    def inputs(self) -> dict[str, str | None]:
        return {
            name: part.manifest.get("inputs", {}).get(name)
            for part in self.parts
            for name in part.manifest.get("images", [])
        }

    @cached_property
    def status(self) -> str:
        finished, expected = len(set(self.rows["image"].tolist())), self.manifest.get("selection", {}).get("count")
        states = {part.manifest["state"] for part in self.parts}
        # An unfinished job may not have reached inputs that changed, whose old rows are still there.
        if finished == expected and states == {"complete"}:
            return "ok"
        if finished:
            return f"partial ({finished} of {expected})"
        return "not applicable" if "not_applicable" in states else "failed" if "failed" in states else "not finished"

    @property
    def reason(self) -> str:
        return next(filter(None, (part.manifest.get("reason") for part in self.parts)), "")

    def get_image_file(self, kind: str, name: str) -> Path:
        """The PNG file of the image `name` in the subdirectory `kind`."""
        shard = next((part for part in self.parts if name in part.manifest.get("images", [])), self.parts[0])
        return shard.get_file(kind, name, ".png")

    def list_feature_files(self, network: str) -> list[Path]:
        images = [(part, name) for part in self.parts for name in part.manifest.get("images", [])]
        return [part.get_file("records", name, f".{network}.npz") for part, name in images]


def _find_run_directories(root: Path) -> Iterator[Path]:
    for directory, subdirectories, files in os.walk(root):
        subdirectories.sort()
        if "run.json" in files:
            # Other runs may be nested in this one, but not among its own thousands of files.
            subdirectories[:] = [
                name for name in subdirectories if name not in ("records", "restored", "measured", "truth", "wandb")
            ]
            yield Path(directory)


NO_ROWS = pd.DataFrame({"image": [], "run": []}, dtype=str)


def _read_shard(path: Path, manifest: Settings) -> Shard:
    """metrics.csv is faster to read. If it was modified, the records have the same rows."""
    table = (path / "metrics.csv").read_bytes() if (path / "metrics.csv").exists() else b""
    digest, images = hashlib.sha256(table).hexdigest(), manifest.get("images", [])
    is_intact = manifest["table"] == digest if "table" in manifest else table.startswith(b"image,run,")
    if is_intact:
        rows = pd.read_csv(io.BytesIO(table), converters={"image": str, "run": str})
        names = {escape_csv_cell(name.encode(errors="backslashreplace").decode()): name for name in images}
        rows["image"] = [names.get(cell) for cell in rows["image"].tolist()]
    else:
        records = filter(None, map(load_record, sorted(path.glob("records/*.json"))))
        rows = pd.DataFrame(
            [row | {"image": record["image"], "run": str(row["run"])} for record in records for row in record["rows"]]
        )
    return Shard(path, manifest, rows[(rows["status"] == "ok") & rows["image"].isin(images)] if len(rows) else NO_ROWS)


def collect(root: Path) -> tuple[list[Experiment], list[str]]:
    """The experiments under `root`, and a line for each directory that cannot be read. A copied run counts once."""
    if not root.is_dir():
        raise UserError(f"input={root} is not a directory; point it at your run directories")
    shards: dict[str, dict[int, Shard]] = defaultdict(dict)
    unreadable = []
    for path in _find_run_directories(root):
        try:
            manifest = read_manifest(path)
            identity = manifest["identity"]
            if identity["mode"] != "eval":
                continue
            part = _read_shard(path, manifest)
        except (UserError, OSError, ValueError, KeyError) as error:
            unreadable.append(f"{path.name}: {get_first_line(error)}")
            continue
        # Two unsharded runs of one command are the same run only if their files held the same images.
        files = manifest.get("inputs") if identity["shards"] == 1 else None
        key = serialise(
            without(identity, "shard"), files, *(manifest.get(key) for key in ("weights", "precision", "selection"))
        )
        duplicate = shards[key].get(identity["shard"])
        if duplicate is None or part.rows.size > duplicate.rows.size:
            shards[key][identity["shard"]] = part
    if not shards:
        raise UserError(f"{root} holds no run of mode=eval; point input= at your run directories")
    return [Experiment([parts[index] for index in sorted(parts)]) for parts in shards.values()], unreadable
