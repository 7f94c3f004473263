"""Estimates of the theorems' constants. Samples can refute a bound, but never prove one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import divide_safely, dot, rms
from acdc_exp.operators import LinearOperator, SpectralOperator
from acdc_exp.priors.base import Denoise
from acdc_exp.solvers.base import Problem

SCALES = (1, 1.5, 2, 3)
PERTURBATIONS = (0, 0.5, 1, 2, 4)  # distances between a denoiser's two inputs, in units of σ a pixel
CURVATURE_STEPS = 200
FINITE_DIFFERENCE_STEP = 0.01
MIN_SINGULAR_VALUE = 1e-7  # a singular value below this cannot be told from 0 in fp32


def _compute_score(prior: Denoise, x: Tensor, sigma: float) -> Tensor:
    return (prior(x, sigma) - x) / sigma**2


def _compute_squared_norms(x: Tensor) -> np.ndarray:
    return dot(x, x).flatten().double().cpu().numpy()


def compute_score_ratios(prior: Denoise, points: Tensor, sigma: float) -> np.ndarray:
    """‖s(a) − s(b)‖/‖a − b‖ for every pair of points."""
    return (torch.pdist(_compute_score(prior, points, sigma).flatten(1)) / torch.pdist(points.flatten(1))).cpu().numpy()


def measure_coercivity(prior: Denoise, points: Tensor, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """‖x‖² and ⟨x, −s(x)⟩, as (scale, point)."""
    products = [
        -dot(scale * points, _compute_score(prior, scale * points, sigma)).flatten().cpu().numpy() for scale in SCALES
    ]
    return np.stack([_compute_squared_norms(scale * points) for scale in SCALES]), np.stack(products)


class ResidualFit(NamedTuple):
    """‖R(a) − R(b)‖² ≤ ε²‖a − b‖² + δ² on all samples, for R = Denoise − I."""

    epsilon: float
    delta: float
    distances: np.ndarray  # squared, as are the gaps
    gaps: np.ndarray


def fit_residual(
    denoise: Callable[[Tensor], Tensor], points: Tensor, sigma: float, noise: BatchGenerator
) -> ResidualFit:
    """The lowest such line on average. Each point is paired with perturbed copies of itself and with the next point."""
    residual = denoise(points) - points
    others = [points + distance * sigma * noise.like(points) for distance in PERTURBATIONS]
    distances = np.concatenate([_compute_squared_norms(points - other) for other in (*others, points.roll(1, 0))])
    residuals = [*(denoise(other) - other for other in others), residual.roll(1, 0)]
    gaps = np.concatenate([_compute_squared_norms(residual - other) for other in residuals])
    terms = np.stack([distances, np.ones_like(distances)], 1)
    # In proportion to each pair's distance, or far pairs would push δ up to cover all the near ones.
    cost = (terms / (distances + sigma**2 * points[0].numel() / 100)[:, None]).mean(0)
    epsilon, delta = np.sqrt(scipy.optimize.linprog(cost, -terms, -gaps).x.clip(min=0))
    return ResidualFit(epsilon, delta, distances, gaps)


def estimate_strong_convexity(problem: Problem, x: Tensor, noise: BatchGenerator) -> tuple[float, bool]:
    """μ of the loss ‖y − A(x)‖²/(2σ_n²), and whether it is exact rather than an upper bound."""
    operator = problem.operator
    if isinstance(operator, LinearOperator) and problem.y.numel() < x.numel():
        return 0.0, True
    if isinstance(operator, SpectralOperator):
        minimum = operator.singular_values.min()
        return float(minimum * (minimum > MIN_SINGULAR_VALUE)) ** 2 / problem.noise_variance, True
    # Every secant of the gradient bounds μ from above; descending along them finds a flat or concave direction.
    gradient, direction, minimum = problem.gradient(x), noise.like(x), torch.tensor(torch.inf)
    for _ in range(CURVATURE_STEPS):
        direction = divide_safely(direction, rms(direction))
        secant = (problem.gradient(x + FINITE_DIFFERENCE_STEP * direction) - gradient) / FINITE_DIFFERENCE_STEP
        minimum = torch.minimum(minimum, dot(secant, direction).min() / x[0].numel())
        direction = direction - secant / (1.5 * operator.curvature)
    return float(minimum) / problem.noise_variance, False
