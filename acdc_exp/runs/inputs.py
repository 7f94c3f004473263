"""A job's images, in batches of equal shape."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import torch
from pydantic import Field
from torch import Tensor

from acdc_exp.config.job import Job
from acdc_exp.config.options import Options
from acdc_exp.config.settings import bind_target, build_from_settings
from acdc_exp.core.constraints import NonNegativeInt, PositiveInt
from acdc_exp.core.errors import UserError
from acdc_exp.data.datasets import Source
from acdc_exp.data.images import ImageWithDepth
from acdc_exp.solvers.base import Problem
from acdc_exp.tasks.base import Task

MAX_SIDE = 8192
Listing = tuple[Sequence[Source], Sequence[Source]]


@dataclass(frozen=True)
class Selection:
    """Which images of a dataset are used, and at what size."""

    size: Annotated[int, Field(ge=1, le=MAX_SIDE)] | None = None
    start: NonNegativeInt = 0
    limit: PositiveInt | None = None


class Item(NamedTuple):
    name: str
    digest: str
    truth: ImageWithDepth = ImageWithDepth(torch.zeros(1, 1, 1), 8)  # if its mode reads it ahead
    details: Any = None  # whatever else its mode has read
    scan: Callable[[], Any] | None = None


def describe_selection(job: Job[Options]) -> Selection:
    return build_from_settings(Selection, job.groups["dataset"], "dataset")


def list_sources(job: Job[Options]) -> Listing:
    """All of the dataset, and the part selected."""
    selection = describe_selection(job)
    everything = bind_target(job.groups["dataset"], "dataset", ignore=("size", "start", "limit"))()
    selected = everything[selection.start :][: selection.limit]
    if not selected:
        raise UserError(f"dataset.start={selection.start} is past the dataset's {len(everything)} images; lower it")
    return everything, selected


def read_truth(job: Job[Options], task: Task, source: Source, digest: str = "") -> Item:
    pixels, bits = source.read(describe_selection(job).size)
    if max(pixels.shape) > MAX_SIDE:
        raise UserError(f"{source.name} is over the limit of {MAX_SIDE} pixels a side; set dataset.size")
    if source.scan and describe_selection(job).size:
        raise UserError("a scan cannot be resized; leave out dataset.size")
    return Item(source.name, digest, ImageWithDepth(task.prepare_truth(pixels), bits), scan=source.scan)


def simulate_batch(task: Task, batch: Sequence[Item], seed: int, device: torch.device) -> tuple[Problem, Tensor]:
    """With its truth, which stays on the CPU."""
    truth = torch.stack([item.truth.pixels for item in batch])
    if scan := batch[0].scan:
        return task.from_scan(scan(), batch[0].name, seed).to(device), truth
    return task.simulate(truth.to(device), [item.name for item in batch], seed), truth


def choose_batch_size(pixels: Tensor, device: torch.device) -> int:
    """Enough to keep the device busy, and few enough that an interruption loses little."""
    max_pixels, max_images = (256 * 256, 16) if device.type == "cpu" else (16 * 256 * 256, 256)
    return max(1, min(max_pixels // pixels[0].numel(), max_images))


def iterate_batches(items: Iterable[Item], size_for: Callable[[Tensor], int]) -> Iterator[list[Item]]:
    batch: list[Item] = []
    for item in items:
        if batch and item.truth.pixels.shape != batch[0].truth.pixels.shape:
            yield batch
            batch = []
        batch.append(item)
        if len(batch) >= size_for(item.truth.pixels):
            yield batch
            batch = []
    if batch:
        yield batch
