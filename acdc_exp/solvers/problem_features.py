"""The features of any problem, from one finite difference of its gradient."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fft import rfft2

from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.spectra import get_radial_frequencies
from acdc_exp.core.tensors import divide_safely
from acdc_exp.solvers.base import Problem, is_least_squares, is_quadratic

BAND_EDGES = (0.04, 0.09, 0.18, 0.33)  # cycles a pixel
IMAGE_POWER = (10, 1, 0.2, 0.03, 0.005)  # of a typical photograph in each band
HOLE_SIDES = (1, 4, 12)
FINITE_DIFFERENCE_STEP = 0.1


def _sum_over_bands(values: Tensor, bands: Tensor) -> Tensor:
    """The overall mean counts as a fraction of a sample in each band, which a tiny image may leave empty."""
    values = values.mean(1).flatten(1)
    sums = values.new_zeros(len(values), len(IMAGE_POWER)).index_add_(1, bands.flatten(), values)
    return sums + 1e-3 * values.mean(1, keepdim=True)


def _measure_unobserved_fractions(response: Tensor) -> list[Tensor]:
    """For squares of a few sizes, the fraction of them that the measurement does not see."""
    energy = response.square().mean(1, keepdim=True)
    pooled = (F.avg_pool2d(energy, side, ceil_mode=True).flatten(1) for side in HOLE_SIDES)
    return [2 * (part <= 1e-8 * part.mean(1, keepdim=True)).float().mean(1, keepdim=True).sqrt() for part in pooled]


def _apply_hessian(probe: Tensor, problem: Problem, x: Tensor) -> Tensor:
    if is_least_squares(problem):
        return problem.operator.gradient(probe, torch.zeros_like(problem.y))
    return (problem.gradient(x + FINITE_DIFFERENCE_STEP * probe) - problem.gradient(x)) / FINITE_DIFFERENCE_STEP


@torch.no_grad()
def compute_problem_features(problem: Problem, x: Tensor) -> tuple[Tensor, Tensor]:
    """The schedule network's inputs, from the Hessian H of the misfit at x. They do not depend on the units of y.

    In each band: the signal-to-noise ratio, and how unevenly H acts. Then holes, nonlinearity and colour.
    """
    probe, frame = BatchGenerator([0]).like(x[:1]), problem.operator.frame
    response = _apply_hessian(probe.expand_as(x), problem, x)[frame] / problem.noise_variance
    before, after = rfft2(probe[frame]), rfft2(response)
    frequencies = get_radial_frequencies(response.shape[2], response.shape[3], x.device)
    bands = sum((frequencies > edge for edge in BAND_EDGES), torch.zeros_like(frequencies, dtype=torch.long))
    power, cross, square = (
        _sum_over_bands((a * b.conj()).real, bands) for a, b in ((before, before), (after, before), (after, after))
    )
    gain, scale = (cross / power).clamp(min=0), torch.tensor(IMAGE_POWER).to(x.device, non_blocking=True)
    band_snr = torch.log1p(scale * gain)
    # Where noise dominates anyway, off_diagonal_response is only the probe's rounding.
    off_diagonal_response = (torch.log1p(scale * (square / power).sqrt()) - band_snr).clamp(0, 3)
    kinds = [torch.full_like(gain[:, :1], flag) for flag in (not is_quadratic(problem), x.shape[1] != 3)]
    features = torch.cat(
        [
            (band_snr - band_snr.new_full((), 4)) / 3,
            2 * off_diagonal_response,
            *_measure_unobserved_fractions(response),
            *kinds,
        ],
        1,
    )
    return features, divide_safely(gain.new_ones(()), gain.amax(1).clamp(min=1)).sqrt()
