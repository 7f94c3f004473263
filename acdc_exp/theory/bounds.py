"""The quantities of the AC-DC theorems, for a score that is M-Lipschitz. docs/convergence.md says how we read them."""

import math
from typing import Literal, NamedTuple

FAILURE_PROBABILITY = 0.05  # η: that a bound fails at some iteration
Form = Literal["stationary", "finite", "ode"]  # Theorems 2 and 3; 4 and 5 without their unknown terms; 6


class Bounds(NamedTuple):
    """‖R(a) − R(b)‖² ≤ ε²‖a − b‖² + δ², and ‖R(a)‖² ≤ d·c², for R = Denoise − I on d values."""

    epsilon: float
    delta: float
    c: float


def compute_bounds(k: int, sigma: float, anchor_variance: float, smoothness: float, size: int, form: Form) -> Bounds:
    """At iteration k, from 1. They are NaN unless σ_s² + σ² < 1/M."""
    if (anchor_variance + sigma**2) * smoothness >= 1:
        return Bounds(math.nan, math.nan, math.nan)
    nu, doubling = math.log(2 * math.pi**2 * k**2 / (6 * FAILURE_PROBABILITY)), 1 + (form == "finite")
    dc_variance = anchor_variance / (1 - smoothness * anchor_variance)  # an upper bound
    last_step = 2 * sigma**3 / 3 if form == "ode" else sigma**4
    max_score_norm = 2 * smoothness * math.sqrt(size)  # L = M·D + S over [-1, 1]^d; S is 0, at a mode
    squares = (
        3 * smoothness**2 * (4 * doubling * dc_variance**2 + last_step),
        3 * (2 * sigma**2 * (size + 2 * math.sqrt(size * nu) + 2 * nu) + 32 * doubling * size * dc_variance * nu),
        sigma**2 * (2 + 4 * math.sqrt(nu) + 4 * nu)
        + doubling * (16 * dc_variance * nu + 2 * (anchor_variance * max_score_norm) ** 2)
        + max_score_norm**2 * last_step * (1 if form == "ode" else 2),
    )
    return Bounds(*map(math.sqrt, squares))


def compute_radius(epsilon: float, delta: float, rho: float, mu: float) -> float:
    """Of the ball in which Theorem 1 leaves the iterates; NaN where its conditions fail."""
    if not (0 < epsilon < 1 and rho * epsilon < mu * (1 + epsilon - 2 * epsilon**2)):
        return math.nan
    contraction = (rho + rho * epsilon + mu * epsilon + 2 * mu * epsilon**2) / (rho + mu + 2 * mu * epsilon)
    return (1 + rho / (rho + mu)) * delta * math.sqrt(contraction / epsilon / (1 - contraction**2))
