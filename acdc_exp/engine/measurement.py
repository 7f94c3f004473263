"""A user's measurement, from which the problem of any tile is built."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import torch
from torch import Tensor

from acdc_exp.core.tensors import Shape, get_shape
from acdc_exp.core.tiling import TileRange, get_even_edges, split_axis
from acdc_exp.likelihoods import Likelihood
from acdc_exp.operators import Operator
from acdc_exp.solvers.base import Problem

TILE_SIZE = 600  # of a tile's core, in pixels of the result; larger ones fall out of a CPU's cache
FADE_FRACTION = 0.25  # of the overlap
Window = tuple[slice, slice]  # rows and columns of y


@dataclass(frozen=True)
class Measurement:
    y: Tensor  # (1, C, H, W)
    likelihood: Likelihood
    build_operator: Callable[[Shape, Window], Operator]  # from the shape and position of a window of y
    overlap: int | None = None  # that a tile needs, in pixels of y; None if y cannot be tiled
    factor: int = 1  # pixels of the result for each of y
    weights: Tensor | None = None  # as in `Problem`

    def crop(self, window: Window) -> "Measurement":
        weights = None if self.weights is None else self.weights[(..., *window)]
        return replace(self, y=self.y[(..., *window)], weights=None if weights is None or weights.all() else weights)

    def build_problem(self, window: Window, device: torch.device) -> Problem:
        tile = self.crop(window)
        operator = self.build_operator(get_shape(tile.y), window)
        rows, columns = (
            (part.indices(size)[0] / size, part.indices(size)[1] / size)
            for part, size in zip(window, self.y.shape[2:], strict=True)
        )
        shape, weights = operator.shape or get_shape(tile.y), None if tile.weights is None else tile.weights.float()
        return Problem(tile.y, operator, self.likelihood.crop(rows, columns), shape, weights=weights).to(device)

    def list_tiles(self) -> list[tuple[TileRange, ...]]:
        overlap = self.overlap or 0
        core_size = max(self.y.shape) if self.overlap is None else max(TILE_SIZE // self.factor, 6 * overlap)
        edges = (get_even_edges(size, core_size) for size in self.y.shape[2:])
        return list(product(*(split_axis(axis, overlap, FADE_FRACTION * overlap, self.factor) for axis in edges)))
