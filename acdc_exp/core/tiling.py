"""Overlapping tiles of an array with any number of spatial axes, and weights that blend their results."""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import pairwise
from types import EllipsisType
from typing import NamedTuple

import torch
from torch import Tensor


class TileRange(NamedTuple):
    """A tile's extent along one axis. A tile is one range for each axis, as `itertools.product` gives them."""

    source: slice  # in the input, overlap included
    target: slice  # in the output
    weight: Tensor  # of each position in `target`; the weights of an axis's ranges sum to 1


def get_even_edges(length: int, core_size: int) -> list[int]:
    """The edges, from 0 to `length`, of equal cores of about `core_size` samples."""
    count = max(round(length / core_size), 1)
    return [length * index // count for index in range(count + 1)]


def split_axis(edges: Sequence[int], overlap: int, fade: float = 0, factor: int = 1) -> list[TileRange]:
    """One range for each core between consecutive `edges`. Lengths are in samples of the input.

    Args:
        edges: increasing, from 0 to the length of the axis.
        overlap: how far a range extends beyond its core on each side.
        fade: how far the linear cross-fade extends on each side of an edge; 0 gives a hard cut.
            At most `overlap`, and at most half of the smallest core.
        factor: samples of the output for each sample of the input.
    """
    ranges, length = [], edges[-1]
    for low, high in pairwise(edges):
        start, stop = max(low - overlap, 0), min(high + overlap, length)
        position = (torch.arange(start * factor, stop * factor) + 0.5) / factor
        weight = torch.ones_like(position)
        for distance, is_seam in ((position - low, low > 0), (high - position, high < length)):
            if is_seam:  # `distance` is never 0, so fade=0 gives ±inf
                weight *= (0.5 + distance / (2 * fade)).clamp(0, 1)
        ranges.append(TileRange(slice(start, stop), slice(start * factor, stop * factor), weight))
    return ranges


def _get_index(slices: Iterable[slice]) -> tuple[EllipsisType | slice, ...]:
    return (..., *slices)


def crop_tile(x: Tensor, tile: Sequence[TileRange]) -> Tensor:
    """The view of `x` that `tile` covers along its last axes."""
    return x[_get_index(axis.source for axis in tile)]


def blend_into(output: Tensor, result: Tensor, tile: Sequence[TileRange]) -> None:
    """Add the weighted `result` of `tile` to `output`, which starts as zeros. The tile's axes are the last ones."""
    weight = reduce(lambda outer, inner: outer[..., None] * inner, (axis.weight.to(output) for axis in tile))
    output[_get_index(axis.target for axis in tile)].addcmul_(result, weight)
