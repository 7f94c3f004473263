"""Estimates from k-space (coils, H, W) alone: its calibration region, its noise and its coil maps."""

import math

import torch
from torch import Tensor

from acdc_exp.core.tensors import apply_gaussian_filter
from acdc_exp.operators.mri import to_images

MAX_CALIBRATION, MIN_CALIBRATION, KERNEL = 24, 8, 6
SIGNAL_THRESHOLD = 0.02  # of the largest singular value, above which a vector is in the signal subspace
POWER_STEPS, ROWS_PER_BLOCK = 6, 32
OUTER_QUANTILE = 0.85  # of the distance from the centre, beyond which samples are mostly noise
BACKGROUND_QUANTILE = 0.25  # of the local high-pass energy, below which a pixel holds only noise
MIN_SECOND_EIGENVALUE, MIN_FOLDED_FRACTION = 0.95, 0.01  # a second set needs this eigenvalue in this part of the image
CROP_EIGENVALUE = 0.8  # below it the second set is zero, so that it adds no unknowns
Region = tuple[slice, slice]


def find_calibration_region(sampled: Tensor) -> Region | None:
    """The fully sampled rectangle around the centre of a mask (H, W), grown one edge at a time; None if too small."""
    ends = [[length // 2, length // 2 + 1] for length in sampled.shape]
    for _ in range(MAX_CALIBRATION):
        for axis, end in ((0, 0), (1, 0), (0, 1), (1, 1)):
            grown = [list(pair) for pair in ends]
            grown[axis][end] += 2 * end - 1
            low, high = grown[axis]
            fits = low >= 0 and high <= sampled.shape[axis] and high - low <= MAX_CALIBRATION
            if fits and sampled[slice(*grown[0]), slice(*grown[1])].all():
                ends = grown
    is_enough = all(high - low >= MIN_CALIBRATION for low, high in ends)
    return (slice(*ends[0]), slice(*ends[1])) if is_enough else None


def reconstruct_low_resolution(kspace: Tensor, region: Region) -> Tensor:
    """Coil images (coils, H, W) from the calibration region under a Hann window."""
    rows, columns = (torch.hann_window(span.stop - span.start + 2, periodic=False)[1:-1] for span in region)
    centre = torch.zeros_like(kspace)
    centre[(..., *region)] = kspace[(..., *region)] * rows[:, None] * columns
    return to_images(centre)


def _compute_radius(sampled: Tensor) -> Tensor:
    return torch.hypot(*torch.meshgrid(*(torch.linspace(-1, 1, size) for size in sampled.shape), indexing="ij"))


def estimate_kspace_noise(kspace: Tensor, sampled: Tensor) -> float:
    """The std of the real part, from the outermost samples, whose signal lies in few combinations of the coils."""
    radius = _compute_radius(sampled)[sampled]
    outer = kspace[:, sampled][:, radius >= radius.quantile(OUTER_QUANTILE)]
    return math.sqrt(max(float(torch.linalg.eigvalsh(outer @ outer.mH / outer.shape[1]).quantile(0.5)), 0) / 2)


def estimate_noise_covariance(kspace: Tensor, sampled: Tensor) -> Tensor:
    """(coils, coils), of the real part: from a high-pass image, at the pixels with the least local energy."""
    radius = _compute_radius(sampled)
    window = sampled * (radius + 1e-3) ** 2
    detail = to_images(kspace * window) / window.square().mean().sqrt()
    variances = detail.abs().square()
    energy = (variances / variances.flatten(1).median(1).values.clamp(min=1e-30)[:, None, None]).sum(0)
    energy = apply_gaussian_filter(energy[None, None], 3)[0, 0]
    samples = detail[:, energy <= energy.flatten().quantile(BACKGROUND_QUANTILE)]
    return samples @ samples.mH / (2 * samples.shape[1])


def orthonormalise_sets(maps: Tensor) -> Tensor:
    """Gram-Schmidt over the sets of `maps` (sets, coils, ...) at each pixel. A zero map stays zero."""
    basis: list[Tensor] = []
    for vector in maps:
        for previous in basis:
            vector = vector - previous * (previous.conj() * vector).sum(0)
        basis.append(vector / torch.view_as_real(vector).square().sum((0, -1)).sqrt().clamp(min=1e-18))
    return torch.stack(basis)


def estimate_espirit_maps(kspace: Tensor, region: Region, noise_std: float) -> Tensor:
    """Orthonormal maps (sets, coils, H, W) by ESPIRiT (Uecker et al. 2014).

    Each set's phase is referred to a principal combination of the coils. There is a second set if a second eigenvalue
    is near 1, as where the object exceeds the field of view and folds over; it is zero elsewhere.
    """
    coils, height, width = kspace.shape
    size = min(KERNEL, *((span.stop - span.start) // 2 for span in region))
    patches = (
        kspace[(..., *region)].unfold(1, size, 1).unfold(2, size, 1).permute(0, 3, 4, 1, 2).flatten(3).flatten(0, 2)
    )
    vectors, singular_values, _ = torch.linalg.svd(patches, full_matrices=False)
    # The Marchenko-Pastur edge. Singular vectors of noise would raise every eigenvalue, and so suggest a second set.
    noise_edge = 2**0.5 * noise_std * sum(map(math.sqrt, patches.shape))
    signal_count = int((singular_values > max(SIGNAL_THRESHOLD * float(singular_values[0]), noise_edge)).sum())
    signal = vectors[:, : max(signal_count, 1)]
    projector = (signal @ signal.mH).view(coils, size, size, coils, size, size)

    # Projecting every patch is a convolution across the coils, and so a small matrix at each pixel.
    taps = kspace.new_zeros(coils, coils, 2 * size - 1, 2 * size - 1)
    for row in range(size):
        for column in range(size):
            taps[..., row : row + size, column : column + size] += projector[:, row, column].flip(2, 3) / size**2
    row_basis, column_basis = (
        torch.exp(2j * math.pi * torch.outer(torch.arange(length) - length // 2, torch.arange(1 - size, size)) / length)
        for length in (height, width)
    )
    partial_sums, coarse = torch.einsum("abuv,wv->uwab", taps, column_basis), reconstruct_low_resolution(kspace, region)
    principal = torch.linalg.eigh(coarse.flatten(1) @ coarse.flatten(1).mH).eigenvectors.T[[-1, -2], :, None, None]
    starts, blocks, eigenvalues = torch.stack([coarse, principal[1].expand_as(coarse)]), [], []
    for basis, maps in zip(row_basis.split(ROWS_PER_BLOCK), starts.split(ROWS_PER_BLOCK, 2), strict=True):
        matrices = torch.tensordot(basis, partial_sums, 1)
        for _ in range(POWER_STEPS):  # subspace iteration
            product = (matrices @ maps.permute(2, 3, 1, 0)).permute(3, 2, 0, 1)
            maps = orthonormalise_sets(product)
        blocks.append(maps * torch.exp(-1j * (maps * principal.conj()).sum(1, True).angle()))
        eigenvalues.append((maps[1].conj() * product[1]).sum(0).real)
    maps, second = torch.cat(blocks, 2), torch.cat(eigenvalues)
    maps[1] *= second > CROP_EIGENVALUE
    return maps if (second > MIN_SECOND_EIGENVALUE).float().mean() > MIN_FOLDED_FRACTION else maps[:1]
