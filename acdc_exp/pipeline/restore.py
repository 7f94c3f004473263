"""The one restore loop, for images, stacks, volumes and scans."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
import torch

from acdc_exp.core.display import Progress, make_subprogress
from acdc_exp.core.errors import Diverged
from acdc_exp.data.image_format import ChannelGroup
from acdc_exp.engine.measurement import Measurement
from acdc_exp.engine.result import Result
from acdc_exp.engine.run import Callback
from acdc_exp.engine.solve import Method
from acdc_exp.engine.tiled import solve_in_tiles


class Restored(NamedTuple):
    page: np.ndarray  # in the file's dtype and units
    results: Sequence[Result]  # one for each channel group
    parts: Sequence[ChannelGroup] = ()  # the decoded input, if it is an image
    samples: Sequence[np.ndarray] = ()  # under `samples=N`, each like `page`


class Restorer(Protocol):
    count: int  # of pages or slices

    def restore_page(self, index: int, progress: Progress) -> Restored: ...


@dataclass(frozen=True)
class SolverContext:
    method: Method
    seed: int
    device: torch.device
    callback: Callback | None = None


def check_finite(result: Result) -> Result:
    if not all(result.finite):
        raise Diverged("it diverged; use smaller step sizes, or precision=fp32")
    return result


@dataclass
class MeteredSolver:
    """Solves measurements, and adds up the cost of every attempt."""

    context: SolverContext
    progress: Progress
    cost: Counter[str] = field(default_factory=Counter)

    def __call__(self, measurement: Measurement) -> Result:
        method, seed, device, callback = vars(self.context).values()
        result = check_finite(solve_in_tiles(method, measurement, seed, device, self.progress, callback))
        self.cost.update(result.cost)
        return result


def restore_pages(
    restorer: Restorer,
    progress: Progress,
    record: Callable[[int, Restored], object],
    load: Callable[[int], np.ndarray | None] = lambda index: None,
) -> Iterator[np.ndarray]:
    """Each page in turn. `load` gives one that an interrupted run has finished, and `record` sees each new one."""
    for index in range(restorer.count):
        if (page := load(index)) is None:
            restored = restorer.restore_page(
                index, make_subprogress(progress, index / restorer.count, 1 / restorer.count)
            )
            record(index, restored)
            page = restored.page
            del restored  # its tensors would live through the next page
        yield page
