"""Loading batches in worker processes, since batch core cannot keep a GPU busy."""

import multiprocessing
import os
from collections.abc import Callable, Generator, Iterator

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from acdc_exp.core.errors import UserError
from acdc_exp.training.batches import TrainingBatch

MAX_WORKERS = 14
RESERVED_CORE_COUNT = 2  # to launch kernels, and to receive batches
Stream = Callable[[int], Iterator[TrainingBatch]]  # worker index -> its batches


def get_default_worker_count(device: torch.device) -> int:
    if device.type != "cuda" or multiprocessing.get_all_start_methods()[0] != "fork":
        return 0
    return min(max(len(os.sched_getaffinity(0)) - RESERVED_CORE_COUNT, 1), MAX_WORKERS)


class _StreamDataset(IterableDataset):
    def __init__(self, stream: Stream) -> None:
        self.stream = stream

    def __iter__(self) -> Iterator[TrainingBatch | UserError]:
        worker = get_worker_info()
        try:
            for batch in self.stream(worker.id if worker else 0):
                # Half precision holds 11 bits, far below any noise that is trained on, and halves the traffic.
                yield batch if batch.clean is None else batch._replace(clean=batch.clean.half())
        except UserError as error:
            yield error  # raised here, it would arrive wrapped in a traceback


def load_batches(stream: Stream, worker_count: int, device: torch.device) -> Generator[TrainingBatch, None, None]:
    """Yield from each worker's `stream` in turn; with `worker_count=0`, from `stream(0)` in this process."""
    if not worker_count:
        yield from stream(0)
        return
    if "fork" not in multiprocessing.get_all_start_methods():
        raise UserError("this system cannot fork processes; set train.workers=0")
    loader = DataLoader(
        _StreamDataset(stream),
        batch_size=None,
        num_workers=worker_count,
        collate_fn=lambda batch: batch,
        pin_memory=device.type == "cuda",
        prefetch_factor=3,
        multiprocessing_context="fork",
    )
    for batch in loader:
        if isinstance(batch, UserError):
            raise batch
        yield batch
