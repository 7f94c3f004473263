"""Writing what mode=restore makes: the restored files, their previews and a row of metrics for each."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from statistics import fmean

import numpy as np
import torch

from acdc_exp.config.job import Job
from acdc_exp.config.options import MethodOptions
from acdc_exp.core.display import Progress, make_subprogress, print_message
from acdc_exp.core.files import write_atomically
from acdc_exp.data.datasets import Source
from acdc_exp.data.files import ARRAY_SUFFIXES, open_image_file
from acdc_exp.data.files.image_file import Series, peek_first_page
from acdc_exp.data.images import ImageWithDepth, to_pillow
from acdc_exp.pipeline.images import ImageRestorer
from acdc_exp.pipeline.restore import Restored, Restorer, SolverContext, restore_pages
from acdc_exp.pipeline.scans import ScanRestorer
from acdc_exp.pipeline.volumes import build_restorer
from acdc_exp.report.grid import make_thumbnails, save_grid
from acdc_exp.runs.batch_run import BatchRun
from acdc_exp.runs.inputs import Item
from acdc_exp.store.records import COST_COLUMNS, Row, load_page, save_array, save_image, save_page
from acdc_exp.store.run_directory import RunDirectory
from acdc_exp.tasks.base import Task
from acdc_exp.tasks.instrument import Instrument


def _combine_rows(rows: Sequence[Row], summed_keys: Sequence[str]) -> Row:
    """The mean of each number, or its sum, and the first warning. What a row has not found counts as 0."""
    keys = dict.fromkeys(key for row in rows for key in row if key != "doubt")
    numbers = {key: (sum if key in summed_keys else fmean)(row.get(key, 0) for row in rows) for key in keys}
    return numbers | {"doubt": next(filter(None, (row["doubt"] for row in rows)), None)}


class Restoration(BatchRun):
    lists_others = True
    hidden_columns = frozenset({"noise_std", "residual"})  # the terminal has them in levels of 255

    def __init__(
        self,
        job: Job[MethodOptions],
        directory: RunDirectory,
        sources: Sequence[Source],
        task: Task,
        context: SolverContext,
    ) -> None:
        super().__init__(job, directory, [source.name for source in sources], sources, context.device)
        self.task, self.context = task, context

    def read(self, source: Source, digest: str) -> Item:
        return Item(source.name, digest, details=source.content)

    def _save_comparison(self, name: str, restored: Restored) -> None:
        result = restored.results[0]
        images = [to_pillow(ImageWithDepth(pixels, 8)) for pixels in (restored.parts[0].pixels, result.image[0])]
        pair = make_thumbnails(images, min(max(256, *result.image.shape), 1024), like=1)
        if result.kernel is not None and pair[0]:
            kernel = to_pillow(ImageWithDepth(2 * result.kernel[None] / result.kernel.max() - 1, 8))
            pair[0].paste(make_thumbnails([kernel], max(min(pair[0].size) // 4, 1))[0] or kernel)
        save_grid(self.records.file("compared", name), ["before", "after"], [pair])

    def _save_image_extras(self, item: Item, restorer: ImageRestorer, total: int, page: int, restored: Restored) -> Row:
        """Levels of 255 refer to the range from `black` to `white`, which is given where the dtype does not tell it."""
        name, result, suffix = item.name, restored.results[0], f"_{page + 1}" * (total > 1)
        black, white = map(float, restorer.format.get_range(restored.parts[0].group))
        self.records.save_maps(name, result, 0, suffix, abs(white - black) / 2)
        if result.kernel is not None:
            save_array(self.records.file("kernels", name, f"{suffix}.npy"), result.kernel)
        if result.remark:
            print_message(f"{name}{f', page {page + 1}' * (total > 1)}: {result.remark}", stderr=True)
        if page == 0:
            self._save_comparison(name, restored)
            if result.chosen is not None:
                save_image(self.records.restored(name, "chosen"), ImageWithDepth(result.chosen[0], 8))
        if total == 1 and item.details.suffix.lower() in ARRAY_SUFFIXES:
            is_colour = restorer.format.series.is_colour
            planes = torch.cat(
                [
                    each.image[0].expand(samples.stop - samples.start, -1, -1)
                    for each, samples in zip(restored.results, restorer.format.samples, strict=True)
                ]
            )
            preview = ImageWithDepth(planes[:3], 8) if is_colour else ImageWithDepth(planes[:1], 16)
            save_image(self.records.restored(name, suffix=".png"), preview)
        levels = [{"noise_255": each.noise_std, "residual_255": each.residual[0]} for each in restored.results]
        row = {key: 127.5 * fmean(each[key] for each in levels) for key in levels[0]}
        return row if restorer.format.dtype.itemsize == 1 else row | {"black": black, "white": white}

    def _save_scan_extras(self, item: Item, total: int, page: int, restored: Restored) -> Row:
        self.records.save_maps(item.name, restored.results[0], 0, f"_{page + 1}" * (total > 1))
        if page == total // 2:
            save_image(
                self.records.restored(item.name, suffix=".png"), ImageWithDepth(restored.results[0].image[0], 16)
            )
        return {}

    def _restore_pages(
        self,
        item: Item,
        restorer: Restorer,
        save_extras: Callable[[int, Restored], Row],
        rows: list[Row],
        progress: Progress,
        first: int,
        total: int,
    ) -> Iterator[np.ndarray]:
        """Pages `first` onwards of a file's `total`. Each is stored when done, so that an interrupted run resumes."""

        def load(index: int) -> np.ndarray | None:
            stored = load_page(self.records.get_page_file(item.name, item.digest, first + index))
            rows.extend(stored[1:] if stored else ())
            return stored and stored[0]

        def record(index: int, restored: Restored) -> None:
            metrics = [result.get_metrics() | {"doubt": result.doubt} for result in restored.results]
            rows.append(_combine_rows(metrics, COST_COLUMNS) | save_extras(first + index, restored))
            if restored.samples:
                suffix = f"_{first + index + 1}" * (total > 1)
                with write_atomically(self.records.file("samples", item.name, f"{suffix}.npy")) as file:
                    np.save(file, np.stack(restored.samples))
            if total > 1:
                save_page(self.records.get_page_file(item.name, item.digest, first + index), restored.page, rows[-1])

        return restore_pages(restorer, make_subprogress(progress, first / total, restorer.count / total), record, load)

    def _write_scan(self, item: Item, task: Instrument, rows: list[Row], progress: Progress) -> str:
        restorer = ScanRestorer(task, item.details, self.context)
        save_extras = partial(self._save_scan_extras, item, restorer.count)
        page, pages = peek_first_page(
            self._restore_pages(item, restorer, save_extras, rows, progress, 0, restorer.count)
        )
        shape = (restorer.count,) * (restorer.count > 1) + page.shape
        with write_atomically(self.records.restored(item.name, suffix=".npy")) as file:
            np.lib.format.write_array_header_1_0(
                file, {"descr": page.dtype.str, "fortran_order": False, "shape": shape}
            )
            file.writelines(page.tobytes() for page in pages)
        return ".npy"

    def _write_images(self, item: Item, rows: list[Row], progress: Progress) -> str:
        with open_image_file(item.details) as stored:
            *starts, total = accumulate((series.count for series in stored.series), initial=0)

            def restore_series(series: Series, first: int) -> Iterator[np.ndarray]:
                restorer = build_restorer(self.task, series, self.context)
                save_extras = partial(self._save_image_extras, item, restorer, total)
                yield from self._restore_pages(item, restorer, save_extras, rows, progress, first, total)

            with write_atomically(self.records.restored(item.name, suffix=stored.suffix)) as file:
                stored.write(file, list(map(restore_series, stored.series, starts)), self.task.get_scale_factor())
        return stored.suffix

    def process(self, batch: list[Item], progress: Progress) -> None:
        (item,), rows = batch, list[Row]()
        if isinstance(self.task, Instrument):
            suffix = self._write_scan(item, self.task, rows, progress)
        else:
            suffix = self._write_images(item, rows, progress)
        row = _combine_rows(rows, ["seconds"])
        doubt = row.pop("doubt")
        row = {key: float(f"{value:.6g}") if value % 1 else round(value) for key, value in row.items()}
        row |= ({"pages": len(rows)} if len(rows) > 1 else {}) | {"status": "mismatch" if doubt else "ok"}
        self.records.commit(item.name, item.digest, [{"run": 0} | row], suffix=suffix, reason=doubt)
        if doubt:
            print_message(f"{item.name}: {doubt}", stderr=True)
