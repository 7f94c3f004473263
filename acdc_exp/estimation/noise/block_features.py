"""What 16×16 blocks of an image show of its noise."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from acdc_exp.core.spectra import BANDS, BLOCK, compute_band_powers, convert_opponent, pool_luma_chroma, unfold_blocks
from acdc_exp.core.tensors import get_linear_basis
from acdc_exp.likelihoods.estimated import INTENSITY_KNOT_COUNT, SPATIAL_KNOT_COUNT, compress_intensity

MAX_BLOCKS = 4000
FEATURES = 3 * len(BANDS) + 12
OUTLIER_THRESHOLD = 3  # values beyond it are hot pixels, not noise
NOISE_FLOOR = 0.002  # noise below this is all alike


class BlockFeatures(NamedTuple):
    features: Tensor  # (block, FEATURES)
    intensity_weights: Tensor  # (block, knots): weights of the knots
    position_weights: Tensor  # (block, knots²)
    quiet: Tensor  # (block, bands): the logarithm of all that the quietest colour holds
    min_variance_intensity_weights: (
        Tensor  # as `intensity_weights`, for that colour: where photons are counted, it is the darkest
    )


def choose_stride(pixels: int, max_count: int = MAX_BLOCKS) -> int:
    """A multiple of 8, so that JPEG's grid is at the same place in every block."""
    return 8 * math.ceil(math.sqrt(pixels / max_count) / 8)


def extract_blocks(image: Tensor, stride: int) -> Tensor:
    """(C, H, W) as (block, C, BLOCK, BLOCK)."""
    return unfold_blocks(image, stride).movedim(0, 2).flatten(0, 1)


def _log(power: Tensor) -> Tensor:
    return (power + NOISE_FLOOR**2 / 4).log() / 2


def _compute_texture_features(brightness: Tensor) -> list[Tensor]:
    """Noise is even within a block and has no direction; edges, painted areas and JPEG's grid are otherwise."""
    across, down = brightness.diff(dim=2), brightness.diff(dim=1)
    energy = F.avg_pool2d(across[:, 1:].square() + down[:, :, 1:].square(), 3).flatten(1)
    mean, slant = energy.mean(1), (across[:, 1:] * down[:, :, 1:]).mean((1, 2))
    columns, rows = across.square().mean(1), down.square().mean(2)
    seams = [_log(part[:, 7]) - _log(part.mean(1)) for part in (columns, rows)]
    return [
        _log(energy.amax(1)) - _log(mean),
        _log(energy.amin(1)) - _log(mean),
        _log(energy.median(1).values) - _log(mean),
        2 * (_log(columns.mean(1)) - _log(rows.mean(1))).abs(),
        4 * slant / (mean + NOISE_FLOOR**2),
        seams[0] + seams[1],
        2 * (across == 0).float().mean((1, 2)),
        2 * (energy == 0).float().mean(1),
    ]


def _find_min_variance_colour(blocks: Tensor) -> Tensor:
    """The blend of channels that has the least detail. Most scenes leave one that holds little but noise."""
    steps = blocks[:: len(blocks) // 300 + 1].diff(dim=3).movedim(1, 0).flatten(1)
    return torch.linalg.eigh(steps @ steps.T).eigenvectors[:, 0]


def compute_block_features(image: Tensor, stride: int) -> BlockFeatures:
    """Of an image (C, H, W) of at least a block's size."""
    blocks = extract_blocks(image, stride).clamp(-OUTLIER_THRESHOLD, OUTLIER_THRESHOLD).contiguous()
    colours = convert_opponent(blocks)
    intensity, clipped = compress_intensity(blocks.mean((1, 2, 3))), (blocks.abs() == 1).float().mean((1, 2, 3))
    others = [
        *_compute_texture_features(colours[:, 0]),
        4 * intensity - 2,
        2 * clipped.sqrt(),
        torch.full_like(intensity, len(image) == 1),
        colours[:, 1:].mean((2, 3)).norm(dim=1),
    ]
    levels, blend = _log(pool_luma_chroma(compute_band_powers(colours))), _find_min_variance_colour(blocks)
    quiet = _log(compute_band_powers(torch.einsum("c,bchw->bhw", blend, blocks)))
    min_variance_intensity_weights = compress_intensity(blocks.mean((2, 3)) @ blend.square())
    features = torch.cat(
        [levels.flatten(1) + 4, torch.stack(others, 1), 2 * (quiet - levels[:, int(len(image) == 3)])], 1
    )
    down, across = (
        get_linear_basis((torch.arange(0, side - BLOCK + 1, stride) + BLOCK / 2) / side, SPATIAL_KNOT_COUNT)
        for side in image.shape[1:]
    )
    return BlockFeatures(
        features,
        get_linear_basis(intensity, INTENSITY_KNOT_COUNT),
        torch.kron(down, across),
        quiet,
        get_linear_basis(min_variance_intensity_weights, INTENSITY_KNOT_COUNT),
    )
