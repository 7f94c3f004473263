"""Working with other programs: their results come in as a method, and our measurements go out to them."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from acdc_exp.core.errors import UserError
from acdc_exp.core.files import write_atomically
from acdc_exp.data.datasets import Source, folder
from acdc_exp.solvers.base import Problem


class Files:
    """baseline=files: the images in `path`, each named as its truth is except for the file extension."""

    def __init__(self, path: Path | None) -> None:
        if path is None or not path.is_dir():
            raise UserError(f"baseline=files needs a directory of results, not {path}; set baseline.path")
        self.path = path

    @cached_property
    def _by_stem(self) -> dict[str, list[Source]]:
        found = defaultdict(list)
        for source in folder(self.path):
            found[Path(source.name).stem].append(source)
        return found

    def read_result(self, name: str, stem: str, truth: Tensor) -> Tensor:
        """`stem` is the name under which the measurement was saved."""
        sources = self._by_stem.get(stem) or self._by_stem.get(Path(name).stem, [])
        sources = [source for source in sources if source.name == name] or sources
        if len(sources) != 1:
            raise UserError(f"{self.path} has {len(sources) or 'no'} images named {stem}; it needs one for {name}")
        pixels = sources[0].read().pixels
        pixels = pixels[:1] if len(truth) == 1 and (pixels == pixels[:1]).all() else pixels  # grey saved as colour
        if pixels.shape != truth.shape:
            found, expected = (
                f"{x.shape[2]}×{x.shape[1]} {'grey' if len(x) == 1 else 'colour'}" for x in (pixels, truth)
            )
            raise UserError(f"{self.path / sources[0].name} is {found}, but the truth of {name} is {expected}")
        return pixels


def export(file: Path, problem: Problem, index: int) -> None:
    """One image's y in full precision, with what defines its operator."""
    arrays = {
        "y": problem.operator.to_raw_measurement(problem.y)[index],
        "noise_std": torch.tensor(problem.noise_std),
    } | problem.operator.export_parameters(index)
    with write_atomically(file) as stream:
        np.savez_compressed(stream, allow_pickle=False, **{key: array.cpu().numpy() for key, array in arrays.items()})
