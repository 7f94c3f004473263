"""The loop that mode=eval and mode=restore share: find the pending images, process them in batches, and summarise."""

import json
import os
from collections.abc import Iterator, Sequence

import torch

from acdc_exp.config.job import Job
from acdc_exp.config.options import MethodOptions
from acdc_exp.config.presets import method_name
from acdc_exp.core.display import Progress, make_subprogress, print_message, progress_bar, show_table
from acdc_exp.core.errors import (
    Diverged,
    NotApplicable,
    OutOfMemory,
    Unreadable,
    UserError,
    prefix_with_name,
    translate_out_of_memory,
)
from acdc_exp.core.files import write_text
from acdc_exp.core.random import derive_seed
from acdc_exp.data.datasets import Source
from acdc_exp.runs.inputs import Item, iterate_batches
from acdc_exp.store.records import Records, Row
from acdc_exp.store.run_directory import RunDirectory
from acdc_exp.store.summary import summarise
from acdc_exp.store.tracking import WandbLogger, open_wandb_run

LISTED_ROWS = 12
GPU_MEMORY_MESSAGE = "it does not fit in GPU memory; use a smaller size or device=cpu"
STATUSES = {Unreadable: "unreadable", Diverged: "diverged"}


class BatchRun:
    """A mode says how to read an image, how to process a batch, and what figures to draw."""

    hidden_columns: frozenset[str] = frozenset()
    lists_others = False  # whether the tables keep results whose inputs are not part of this job

    def __init__(
        self,
        job: Job[MethodOptions],
        directory: RunDirectory,
        names: Sequence[str],
        sources: Sequence[Source],
        device: torch.device,
    ) -> None:
        self.job, self.directory, self.device = job, directory, device
        self.sources = sources[job.options.shard :: job.options.shards]
        selection = {"count": len(sources), "names": derive_seed(*(source.name for source in sources))}
        directory.save(selection=selection, images=[source.name for source in self.sources])
        self.records = Records(directory, names, self.lists_others)
        self.method_name, self.preset = method_name(job.groups), job.options.get_preset_name(job.groups)
        self.failures: dict[str, str] = {}
        self._batch_limit = 1 << 30

    def read(self, source: Source, digest: str) -> Item:
        raise NotImplementedError

    def process(self, batch: list[Item], progress: Progress) -> None:
        raise NotImplementedError

    def draw(self) -> None:
        """Write grid.png."""

    def summarise(self, rows: list[Row]) -> list[Row]:
        return summarise(rows)

    def is_done(self, source: Source, digest: str) -> bool:
        return self.records.is_done(source.name, digest)

    def _find_pending(self) -> list[Source]:
        def is_pending(source: Source) -> bool:
            if self.records.is_damaged(source.name):
                print_message(f"note: a result of {source.name} is damaged, so it is computed again", stderr=True)
            try:
                return source.name not in self.records.records or not self.is_done(source, source.digest())
            except UserError:
                return True

        pending = []
        for source in self.sources:
            if is_pending(source):
                pending.append(source)
                continue
            for file in self.records.list_resized_results(source.name):
                print_message(
                    f"note: {file} was edited and is kept; its row in metrics.csv is of the original", stderr=True
                )
        print_message(f"Reused {len(self.sources) - len(pending)} of {len(self.sources)} results.")
        return pending

    def _read_items(self, sources: Sequence[Source]) -> Iterator[Item]:
        for source in sources:
            digest = None
            try:
                item = self.read(source, digest := source.digest())
            except UserError as error:
                # A finished result is kept if its input is temporarily unreadable.
                record = self.records.records.get(source.name)
                if record and self.records.is_done(source.name, digest or record["sha256"]):
                    self.failures[source.name] = str(error)
                else:
                    self.fail(source.name, digest, "unreadable", str(error))
            else:
                yield item

    def fail(self, name: str, digest: str | None, status: str, reason: str) -> None:
        self.failures[name] = reason
        self.records.commit(name, digest, [{"run": 0, "status": status}], reason=reason)

    def batch_size(self, pixels: torch.Tensor) -> int:
        return 1

    def _try_batch(self, batch: list[Item], progress: Progress) -> None:
        for item in batch:
            self.records.forget(item.name)
        try:
            with translate_out_of_memory():
                return self.process(batch, progress)
        except (OutOfMemory, torch.OutOfMemoryError) as error:
            if len(batch) == 1:
                cause = error if isinstance(error, OutOfMemory) else GPU_MEMORY_MESSAGE
                return self.fail(batch[0].name, batch[0].digest, "refused", f"{batch[0].name}: {cause}")
        except NotApplicable:
            raise
        except UserError as error:
            for item in batch:
                self.fail(
                    item.name, item.digest, STATUSES.get(type(error), "refused"), prefix_with_name(item.name, error)
                )
            return None
        self._batch_limit = half = (len(batch) + 1) // 2  # outside `except`, which would keep the tensors alive
        self._try_batch(batch[:half], progress)
        self._try_batch(batch[half:], progress)

    def _process_pending(self, pending: Sequence[Source], logger: WandbLogger) -> None:
        done = len(self.sources) - len(pending)
        with progress_bar(f"{self.job.name('task')} {self.method_name}", len(self.sources), done) as advance:
            for batch in iterate_batches(
                self._read_items(pending), lambda pixels: min(self.batch_size(pixels), self._batch_limit)
            ):
                self._try_batch(batch, make_subprogress(advance, done, len(batch)))
                done += len(batch)
                logger.log({"images_done": done})

    def _print_summary(self, rows: list[Row], summary: list[Row]) -> None:
        listed = rows if len(rows) <= LISTED_ROWS and not self.job.in_sweep else []
        table = listed + [
            {"image": f"average of {row['image_count']}"} | row for row in summary if len(rows) > 1 or not listed
        ]
        hidden = set(self.hidden_columns) | ({"run"} if self.job.options.run_count == 1 else set())
        hidden |= {column for column in ("nfe", "backward", "seconds") if not any(row.get(column) for row in rows)}
        hidden |= {"status"} if all(row["status"] == "ok" for row in listed) else set()
        title = f"{self.job.name('task')}, {self.job.method_label()}"
        title += f", prior {self.job.name('prior')}" if self.job.uses_prior else ""
        columns = dict.fromkeys([*self.records.columns(), *summary[0]])
        show_table(title, [column for column in columns if column not in hidden | {"image_count"}], table)
        print_message(f"Results: {self.directory.path}")

    def run(self) -> None:
        job, directory, names = self.job, self.directory, [source.name for source in self.sources]
        before = self.records.rows()
        pending = self._find_pending()
        tracking = job.options.wandb
        # A finished job that is run again has nothing new to log, unless a W&B agent is waiting for it.
        is_logged = directory.manifest.get("wandb") == tracking.mode and "WANDB_SWEEP_ID" not in os.environ
        skip_logging = is_logged and not pending and before == self.records.rows()
        tags = [job.name(group) for group in ("task", "dataset") if group in job.groups] + [self.method_name]
        config = job.config | {
            "method": self.method_name,
            "preset": self.preset,
            "experiment": job.get_experiment_name(),
        }
        with open_wandb_run(None if skip_logging else tracking, directory.path, config, tags) as logger:
            try:
                self._process_pending(pending, logger)
            finally:
                self.records.write_tables()
            curves = self.records.write_history()
            write_text(directory.path / "curves.json", json.dumps(curves))
            for name in sorted(self.records.locked):
                print_message(
                    f"note: {directory.path / name} is open in another program; "
                    "close it and run this again to bring it up to date",
                    stderr=True,
                )
            if pending or not (directory.path / "grid.png").exists() or not skip_logging:
                self.draw()
            rows = self.records.rows(names)
            summary = self.summarise(rows)
            logger.log_curves("curve", "iteration", curves)
            logger.table("images", self.records.columns(), rows)
            logger.log_image("grid", directory.path / "grid.png")
            for row in summary:
                prefix = "" if row["run"] == "single" else f"{row['run']}/"
                logger.summary({prefix + key: value for key, value in row.items() if key != "run"})
            directory.save(wandb=None if logger.broken else tracking.mode)
            if summary:
                self._print_summary(rows, summary)

            failed = list(self.failures.values())
            for reason in failed[1:LISTED_ROWS]:
                print_message(f"error: {reason}", stderr=True)
            if failed:
                others = f" ({len(failed)} of {len(names)} images failed; see {directory.path / 'metrics.csv'})"
                raise UserError(failed[0] + (others if len(names) > 1 else ""))
