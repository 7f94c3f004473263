"""A parametric PSF from the power spectrum: an isotropic or anisotropic Gaussian, or the disk of a defocused lens."""

import math
from itertools import product

import numpy as np
import torch
from torch import Tensor

from acdc_exp.estimation.image_statistics import measure_edge_sharpness
from acdc_exp.estimation.psf.patch import EstimationPatch
from acdc_exp.estimation.psf.spectral_likelihood import SpectralLikelihood, make_gaussian_psf

MIN_STD, MAX_STD = 0.3, 8.0  # pixels
MIN_DEFOCUS_STD = 0.65  # sharp photographs are this soft
MIN_STD_WITH_SHARP_EDGES, SHARP_EDGE_RATIO = 0.9, 1.5  # spots or a grid mimic a slight blur, but keep sharp edges
SHAPE_PENALTY = 0.006  # nats per frequency, for other shapes than the isotropic Gaussian, which fit the scene too


def make_disk_psf(radius: float) -> Tensor:
    """An antialiased disk of this `radius` in pixels."""
    values = (radius + 0.5 - np.hypot(*np.indices(2 * [2 * math.ceil(radius) + 1]) - math.ceil(radius))).clip(0, 1)
    return torch.from_numpy(values / values.sum()).float()


def _fit_anisotropic_gaussian(spectrum: SpectralLikelihood, std: float) -> tuple[float, tuple[float, ...]]:
    """The misfit and the arguments of `make_gaussian_psf`, by pattern search around an isotropic `std`."""
    grid = [(std * stretch, std / stretch, angle) for stretch, angle in product((1.25, 1.7), np.arange(8) * np.pi / 8)]
    misfit, best = spectrum.search_grid(make_gaussian_psf, grid)
    for step in (0.2, 0.1, 0.1, 0.05):
        moves = np.concatenate([np.zeros((1, 3)), np.eye(3), -np.eye(3), [[1, 1, 0], [-1, -1, 0]]]) * step
        grid = [(best[0] * (1 + a), max(best[1] * (1 + b), MIN_STD), best[2] + c) for a, b, c in moves]
        misfit, best = spectrum.search_grid(make_gaussian_psf, grid)
    return misfit, best


def estimate_defocus_psf(y: Tensor, noise_std: float) -> Tensor | None:
    """The PSF (side, side) of y (1, C, H, W) in [-1, 1], with `noise_std` on that scale; None if y seems sharp."""
    patch = EstimationPatch(y, noise_std)
    if not patch.is_usable:
        return None
    spectrum = SpectralLikelihood(patch.grey)
    max_std = min(MAX_STD, spectrum.side / 10)
    _, (std,) = spectrum.search_grid(make_gaussian_psf, list(product(np.geomspace(MIN_STD, max_std, 20))))
    misfit, (std,) = spectrum.search_grid(make_gaussian_psf, list(product(std * np.geomspace(0.85, 1.18, 13))))
    has_sharp_edges = measure_edge_sharpness(patch.grey, patch.noise_std) > SHARP_EDGE_RATIO
    if std < (MIN_STD_WITH_SHARP_EDGES if has_sharp_edges else MIN_DEFOCUS_STD):
        return None

    _, (radius,) = spectrum.search_grid(make_disk_psf, list(product(np.geomspace(1.5, 2 * max_std, 40))))
    disk_misfit, (radius,) = spectrum.search_grid(make_disk_psf, list(product(radius * np.geomspace(0.96, 1.04, 7))))
    anisotropic_misfit, arguments = _fit_anisotropic_gaussian(spectrum, std)
    candidates = [
        (misfit, make_gaussian_psf(std)),
        (disk_misfit + SHAPE_PENALTY, make_disk_psf(radius)),
        (anisotropic_misfit + SHAPE_PENALTY, make_gaussian_psf(*arguments)),
    ]
    return min(candidates, key=lambda candidate: candidate[0])[1]
