"""Running a network on images of another size than its own. Output may have any number of channels."""

import math
from collections.abc import Callable
from itertools import pairwise, product, repeat
from typing import cast

import torch
from torch import Tensor

from acdc_exp.core.tensors import BatchScalar, pad_by_reflection, repeat_per_image
from acdc_exp.core.tiling import blend_into, crop_tile, split_axis

ImageMap = Callable[[Tensor, BatchScalar], Tensor]  # of images and their noise level

# Pixels per network call: enough to fill the device, few enough for its cache (CPU) or memory.
CPU_PIXELS = 32 * 32 * 32
GPU_PIXELS = 16 * 256 * 256
TILE_SIZE = 1024


def apply_in_chunks(network: ImageMap, x: Tensor, sigma: BatchScalar) -> Tensor:
    count = max(1, (CPU_PIXELS if x.is_cpu else GPU_PIXELS) // (x.shape[2] * x.shape[3]))
    if len(x) <= count or torch.is_grad_enabled():  # gradients keep every chunk's memory anyway
        return network(x, sigma)
    sigmas = sigma.split(count) if isinstance(sigma, Tensor) else repeat(sigma)
    return torch.cat(list(map(network, x.split(count), sigmas)))


def _get_grid_cells(length: int, tile: int, shift: float) -> list[tuple[int, int, int]]:
    """(tile start, cell start, cell end) along an axis. Tiles at the ends slide inward to stay in the image."""
    cuts = range(int(shift * tile) or tile, length, tile) if length > tile else []
    return [(min(start, length - tile), start, end) for start, end in pairwise([0, *cuts, length])]


def apply_in_fixed_tiles(
    network: ImageMap, x: Tensor, sigma: BatchScalar, tile: tuple[int, int], call_index: int
) -> Tensor:
    """Apply a fixed-size network on a grid that shifts with `call_index`, so that no seam persists."""
    batch, channels, height, width = x.shape
    x = pad_by_reflection(x, *tile)
    # The R2 sequence spreads successive shifts evenly over the tile.
    axes = {
        dim: _get_grid_cells(x.shape[dim], tile[dim - 2], call_index * step % 1)
        for dim, step in ((2, 0.75487767), (3, 0.56984029))
    }
    rows, columns = len(axes[2]), len(axes[3])
    for dim, cells in axes.items():
        x = torch.cat([x.narrow(dim, start, tile[dim - 2]) for start, _, _ in cells], dim)
    tiles = x.reshape(batch, channels, rows, tile[0], columns, tile[1]).permute(0, 2, 4, 1, 3, 5).flatten(0, 2)

    out = (
        apply_in_chunks(network, tiles, repeat_per_image(sigma, rows * columns))
        .unflatten(0, (batch, rows, columns))
        .permute(0, 3, 1, 4, 2, 5)
    )
    out = out.reshape(batch, -1, *x.shape[2:])
    for dim, cells in axes.items():
        kept = [
            out.narrow(dim, index * tile[dim - 2] + low - start, high - low)
            for index, (start, low, high) in enumerate(cells)
        ]
        out = torch.cat(kept, dim)
    return out[..., :height, :width]


def apply_in_overlapping_tiles(
    network: ImageMap, x: Tensor, sigma: BatchScalar, multiple: int, receptive_radius: int | None
) -> Tensor:
    """Apply an any-size network. A local one gets a large image in overlapping tiles, to bound memory."""
    height, width = x.shape[2:]
    x = pad_by_reflection(x, *(math.ceil(side / multiple) * multiple for side in (height, width)))
    if receptive_radius is None or max(height, width) <= TILE_SIZE:
        return apply_in_chunks(network, x, sigma)[..., :height, :width]

    overlap, output = math.ceil(receptive_radius / multiple) * multiple, None
    for tile in product(*(split_axis([*range(0, size, TILE_SIZE), size], overlap) for size in x.shape[2:])):
        result = apply_in_chunks(network, crop_tile(x, tile), sigma)
        output = result.new_zeros(*result.shape[:2], *x.shape[2:]) if output is None else output
        blend_into(output, result, tile)
    return cast(Tensor, output)[..., :height, :width]
