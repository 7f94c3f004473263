"""Impulse outliers: hot and dead pixels, and salt-and-pepper noise.

A real point source has the width of the PSF, so it raises its neighbours. An impulse does not.
"""

from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from acdc_exp.core.push_pull import fill_push_pull
from acdc_exp.core.tensors import apply_box_filter

MIN_SIZE = 8
RADIUS = 2
NEIGHBOURS = [offset for offset in product(range(2 * RADIUS + 1), repeat=2) if offset != (RADIUS, RADIUS)]
# A sample is isolated if at most so many neighbours have this fraction of its deviation. A point source of
# 1.2 pixels FWHM gives its four nearest neighbours more.
MAX_RAISED_COUNT, RAISED_FRACTION = 3, 1 / 7
MIN_DEVIATION = 0.1  # on the scale [-1, 1]; rounding and compression leave smaller spikes
MAX_FLAT_FRACTION = 0.4  # of the neighbours; a dot on an exactly flat background is drawn, not measured
STRIP_SAMPLE_COUNT = 200_000  # processed at once, so that they stay in the CPU's cache
MIN_FRACTION, MIN_COUNT = 3e-4, 10  # of isolated samples, to estimate the distribution of outliers from them
EM_ITERATIONS, BIN_COUNT = 4, 256
MIXTURE_STRIP_COUNT = 4  # strips that share a histogram


def _pad(plane: Tensor, radius: int) -> Tensor:
    return F.pad(plane[None], 4 * [radius], mode="reflect")[0]


def _predict_from_neighbours(padded: Tensor) -> Tensor:
    """The median of each sample's four neighbours, for a plane that is padded by 1."""
    above, below, left, right = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
    low = torch.maximum(torch.minimum(above, below), torch.minimum(left, right))
    return low.lerp_(torch.minimum(torch.maximum(above, below), torch.maximum(left, right)), 0.5)


def _find_isolated_samples(padded: Tensor) -> Tensor:
    """For a plane that is padded by `RADIUS`."""
    prediction = _predict_from_neighbours(padded[1:-1, 1:-1])
    height, width = prediction.shape
    threshold = (padded[RADIUS:-RADIUS, RADIUS:-RADIUS] - prediction).abs_().mul_(RAISED_FRACTION)
    raised_count, deviation = torch.zeros_like(prediction), torch.empty_like(prediction)
    for top, left in NEIGHBOURS:
        torch.sub(padded[top : top + height, left : left + width], prediction, out=deviation)
        raised_count += deviation.abs_().ge_(threshold)
    is_isolated = (raised_count <= MAX_RAISED_COUNT) & (threshold > RAISED_FRACTION * MIN_DEVIATION)
    rows, columns = is_isolated.nonzero(as_tuple=True)
    tops, lefts = torch.tensor(NEIGHBOURS, device=padded.device).T[..., None]
    neighbours = padded[rows + tops, columns + lefts]
    is_isolated[rows, columns] = (neighbours == neighbours.mode(0).values).float().mean(0) < MAX_FLAT_FRACTION
    return is_isolated


def _classify_by_mixture(plane: Tensor, is_outlier: Tensor) -> Tensor:
    """Hard EM. An outlier's value follows a histogram, and an inlier's residual a Student-t of local scale."""
    low, bin_width = plane.min(), (plane.max() - plane.min()) / (BIN_COUNT - 1)
    bins = ((plane - low) / bin_width).round_().long()
    is_isolated = is_outlier
    for _ in range(EM_ITERATIONS):
        weights = (~is_outlier).float()[None, None]
        filled = fill_push_pull(plane[None, None], weights)[0, 0]
        residual = (plane - _predict_from_neighbours(_pad(filled, 1))).abs_()
        sums, counts = (len(NEIGHBOURS) + 1) * apply_box_filter(torch.cat([weights * residual, weights]), RADIUS)[:, 0]
        typical = (weights * residual).sum() / weights.sum()  # counts as one more neighbour, so the scale is never 0
        scale = (sums - weights[0, 0] * residual + typical).clamp_(min=1e-6) / (counts - weights[0, 0] + 1)
        histogram = torch.bincount(bins[is_outlier], minlength=BIN_COUNT) / (plane.numel() * bin_width)
        histogram += histogram.clamp(max=histogram.mean()).mean()  # an empty bin is likely if the others are full
        base = residual.div_(scale).square_().div_(4).add_(1).rsqrt_()  # with 4 degrees of freedom
        inlier_density = base.square().square_().mul_(base).mul_(3 / 8).div_(scale)
        is_outlier = is_isolated | (histogram[bins] > inlier_density)
    return is_outlier


def find_outliers(image: Tensor) -> Tensor:
    """A mask of the samples of an image (C, H, W) that are impulses. Each channel is tested alone."""
    is_outlier = torch.zeros_like(image, dtype=torch.bool)
    if min(image.shape[1:]) < MIN_SIZE:
        return is_outlier
    strip_height = max(STRIP_SAMPLE_COUNT // image.shape[2], MIN_SIZE)
    for plane, mask in zip(image, is_outlier, strict=True):
        padded = _pad(plane, RADIUS)
        for top in range(0, len(plane), strip_height):
            mask[top : top + strip_height] = _find_isolated_samples(padded[top : top + strip_height + 2 * RADIUS])
    if is_outlier.sum() >= max(MIN_COUNT, MIN_FRACTION * image.numel()):
        for plane, mask in zip(image, is_outlier, strict=True):
            count = -(-len(plane) // (MIXTURE_STRIP_COUNT * strip_height))
            for strip, strip_mask in zip(plane.tensor_split(count), mask.tensor_split(count), strict=True):
                strip_mask[:] = _classify_by_mixture(strip, strip_mask) if strip_mask.any() else strip_mask
    return is_outlier
