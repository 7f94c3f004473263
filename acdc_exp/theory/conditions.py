"""Each theorem's conditions, checked against the settings and the measured constants."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from acdc_exp.priors.base import MIN_TRAINED_SIGMA
from acdc_exp.solvers.schedule import Schedule

VIOLATED, CONSISTENT, MET, UNKNOWN = "violated", "consistent with the samples", "met", "not checkable"
MIN_RELATIVE_CURVATURE = 1e-4  # a sampled μ below this fraction of the largest curvature is rounding


class Condition(NamedTuple):
    theorem: str
    condition: str
    verdict: str
    evidence: str


@dataclass(frozen=True)
class Constants:
    sigma: float
    last_sigma: float
    rho: float
    mu: float
    mu_is_exact: bool
    curvature: float  # roughly the largest of the loss
    epsilon: float
    delta: float
    smoothness: float  # the largest ratio seen, so a lower bound on M
    coercivity: float  # the minimum ⟨x, −s(x)⟩/‖x‖² at the largest scale
    anchor_variance: float | None  # σ_s², if the denoiser has a DC stage
    radius: float | None  # of Theorem 1, if its conditions hold
    wandering: float | None  # the measured radius of the iterates


def _check_sampled(holds: bool) -> str:
    return CONSISTENT if holds else VIOLATED


def _check_exact(holds: bool) -> str:
    return MET if holds else VIOLATED


def _check_theorem_1(c: Constants, schedule: Schedule) -> Iterator[tuple[str, str, str]]:
    convex = _check_exact(c.mu > 0) if c.mu_is_exact else _check_sampled(c.mu > MIN_RELATIVE_CURVATURE * c.curvature)
    yield "the loss is μ-strongly convex", convex, f"μ {'=' if c.mu_is_exact else '≤'} {c.mu:.3g}"
    yield "ε < 1", _check_sampled(c.epsilon < 1), f"ε = {c.epsilon:.3g}, δ = {c.delta:.3g}"
    limit = max(c.mu, 0) * max(1 + c.epsilon - 2 * c.epsilon**2, 0)
    yield (
        "ρε < μ(1 + ε − 2ε²)",
        _check_sampled(c.rho * c.epsilon < limit),
        f"{c.rho * c.epsilon:.3g} against {limit:.3g}",
    )
    if c.radius is not None and c.wandering is not None:
        yield (
            "the iterates stay within r",
            _check_sampled(c.wandering <= c.radius + 1e-4),
            f"{c.wandering:.3g} against r = {c.radius:.3g}",
        )
    constant = (
        schedule.coupling.rho is not None and schedule.coupling.rho_growth == 1 and schedule.coupling.rho_power == 0
    )
    yield (
        "ρ is constant",
        _check_exact(constant),
        f"rho_power = {schedule.coupling.rho_power}, rho_growth = {schedule.coupling.rho_growth}",
    )


def _check_theorem_2(c: Constants) -> Iterator[tuple[str, str, str]]:
    if c.anchor_variance is None:
        yield "the denoiser is AC-DC", VIOLATED, "it has no DC stage"
        return
    total_variance = c.anchor_variance + c.sigma**2
    yield (
        "σ_s² + σ² < 1/M",
        _check_sampled(total_variance * c.smoothness < 1),
        f"{total_variance:.3g} against at most {1 / c.smoothness:.3g}",
    )
    yield "DC has reached its stationary law", UNKNOWN, "it takes a few short steps"


def _check_theorem_3(schedule: Schedule, last_sigma: float) -> Iterator[tuple[str, str, str]]:
    yield "the domain is bounded", MET, "z is clipped to [-1, 1]"
    yield "the loss gradient is bounded on it", UNKNOWN, "true of every smooth operator"
    yield (
        "ρ is adaptive",
        _check_exact(schedule.coupling.rho_growth > 1),
        f"rho_growth = {schedule.coupling.rho_growth}",
    )
    vanishes = schedule.levels.decay < 1 and last_sigma < MIN_TRAINED_SIGMA
    yield (
        "σ and σ_s fall to 0",
        _check_exact(vanishes),
        f"decay = {schedule.levels.decay}, last σ = {last_sigma:.2g}",
    )


def check_conditions(c: Constants, schedule: Schedule) -> list[Condition]:
    prior_conditions = [
        ("the score is M-Lipschitz", CONSISTENT, f"M ≥ {c.smoothness:.3g} at σ = {c.sigma:.3g}"),
        ("−log p is coercive", _check_sampled(c.coercivity > 0), f"⟨x, −s(x)⟩ ≥ {c.coercivity:.3g}‖x‖² far out"),
    ]
    theorems = {
        "1": _check_theorem_1(c, schedule),
        "2, 3": prior_conditions,
        "2": _check_theorem_2(c),
        "3": _check_theorem_3(schedule, c.last_sigma),
    }
    return [Condition(theorem, *condition) for theorem, conditions in theorems.items() for condition in conditions]
