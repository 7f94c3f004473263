"""Denoising each patch as a combination of the patches that look like it (NL-Ridge; Herbreteau and Kervrann 2022).

A local network cannot use what an image repeats. This errs elsewhere than the network, so their mean beats both.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from acdc_exp.core.spectra import convert_opponent
from acdc_exp.core.tensors import pad_by_reflection

PATCH, STRIDE, GROUP, SEARCH = 6, 5, 30, 14
RIDGE = 0.7  # of the noise's power. A pilot is smoother than the truth, so the whole would smooth twice
CPU_GROUPS, GPU_GROUPS = 512, 16384  # at a time
OUTSIDE = 1e3


def _find_nearest_patches(padded: Tensor, top: int, rows: int) -> Tensor:
    """For `rows` of the grid of patches from pixel row `top`: where their likes begin, as (B, patches, GROUP)."""
    side, width, height = 2 * SEARCH + 1, padded.shape[2] - 2 * SEARCH, (rows - 1) * STRIDE + PATCH
    own = padded[:, top + SEARCH : top + SEARCH + height, SEARCH:-SEARCH, None]
    shifted = padded[:, top : top + height + 2 * SEARCH].unfold(2, side, 1).unfold(1, height, 1).movedim(-1, 2)
    squares = ((one - own).square_().movedim(-1, 1) for one in shifted.unbind(1))
    distances = torch.cat([F.avg_pool2d(one, PATCH, STRIDE).movedim(1, -1) for one in squares], -1)
    distances[..., side**2 // 2] = -1  # a patch is in its own group, even among equals
    shifts = distances.topk(GROUP, largest=False, sorted=False).indices
    down, across = (STRIDE * torch.arange(count, device=padded.device) for count in shifts.shape[1:3])
    corners = (top + down[:, None]) * width + across
    return (corners[..., None] + (shifts // side - SEARCH) * width + shifts % side - SEARCH).flatten(1, 2)


def invert_matrices(matrices: Tensor) -> Tensor:
    """Of many small positive definite matrices, by sweeps over all at once. LAPACK takes them one by one, slowly."""
    swept = matrices.reshape(-1, *matrices.shape[-2:]).permute(1, 2, 0).contiguous()
    for k in range(len(swept)):
        column, pivot = swept[:, k].clone(), 1 / swept[k, k]
        swept[:, k], swept[k, k] = 0, 1
        row = swept[k] * pivot
        swept.addcmul_(column[:, None], row, value=-1)
        swept[k] = row
    return swept.permute(2, 0, 1).reshape(matrices.shape)


def combine_patches(noisy: Tensor, pilot: Tensor) -> tuple[Tensor, Tensor]:
    """Groups (…, patch, pixel) under the mixing that would be best if the pilot were true, and each patch's weight."""
    means = pilot.mean(-1, keepdim=True)
    noisy, pilot = noisy - noisy.mean(-1, keepdim=True), pilot - means
    gram, identity = pilot @ pilot.mT, torch.eye(pilot.shape[-2], device=pilot.device)
    ridge = RIDGE * (noisy - pilot).square_().sum(-1, keepdim=True).mean(-2, keepdim=True)
    ridge = ridge + 1e-5 * gram.diagonal(0, -2, -1).sum(-1)[..., None, None] + 1e-12  # for fp32
    mixing = identity - invert_matrices(gram / ridge + identity).contiguous()
    return mixing @ noisy + means, (mixing.square().sum(-1) + 1 / len(identity)) ** -2


def denoise_nl_ridge(noisy: Tensor, pilot: Tensor) -> Tensor:
    """`pilot` is a first denoising. What it removed tells the noise's power in each group and colour."""
    batch, _, *size = noisy.shape
    rows, columns = (math.ceil((side - PATCH) / STRIDE) + 1 for side in size)
    if math.prod(min(max(side - PATCH, -1), SEARCH) + 1 for side in size) < GROUP:
        return pilot
    height, width = ((count - 1) * STRIDE + PATCH for count in (rows, columns))
    both = pad_by_reflection(torch.cat([convert_opponent(noisy), convert_opponent(pilot)], 1), height, width).flatten(2)
    brightness = pad_by_reflection(pilot.mean(1, keepdim=True), height, width)[
        :, 0
    ].nan_to_num()  # it may have diverged
    padded = F.pad(brightness, [SEARCH] * 4, value=OUTSIDE)
    steps = torch.arange(PATCH, device=noisy.device)
    within = (steps[:, None] * width + steps).flatten()
    sums, weight_sums = torch.zeros_like(both).chunk(2, 1)

    strip = max((CPU_GROUPS if noisy.is_cpu else GPU_GROUPS) // (batch * columns), 1)
    for row in range(0, rows, strip):
        corners = _find_nearest_patches(padded, row * STRIDE, min(strip, rows - row))[:, None]
        pixels = (corners[..., None] + within).flatten(2)
        groups = both.gather(2, pixels.expand(-1, both.shape[1], -1)).unflatten(2, (-1, GROUP, PATCH**2))
        patches, weight = combine_patches(*groups.chunk(2, 1))
        sums.scatter_add_(2, pixels.expand(-1, sums.shape[1], -1), patches.mul_(weight[..., None]).flatten(2))
        weight_sums.scatter_add_(2, corners.expand_as(weight).flatten(2), weight.flatten(2))

    cover = F.avg_pool2d(
        F.pad(weight_sums.unflatten(2, (height, width)), [PATCH - 1, 0] * 2), PATCH, 1, divisor_override=1
    )
    return convert_opponent(sums.view_as(cover) / cover, inverse=True)[..., : size[0], : size[1]]
