"""The AC-DC denoiser (Shrestha and Fu, "Taming Score-Based Denoisers in ADMM", ICLR 2026)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

import torch
from torch import Tensor

from acdc_exp.core.constraints import NonNegative, NonNegativeInt, Positive, PositiveInt
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import BatchScalar, clamp_max
from acdc_exp.denoisers.ode import solve_ode
from acdc_exp.priors.base import MIN_TRAINED_SIGMA
from acdc_exp.priors.condition import WHITE_NOISE, Condition
from acdc_exp.priors.wrappers import WrappedPrior


@dataclass(frozen=True, kw_only=True)
class Corrections:
    """The part of a schedule that the denoiser reads."""

    ac_noise: NonNegative | None = 1.0  # in units of σ; None: learned
    antithetic: bool = False  # every second AC noise is the negative of the one before
    dc_noise: NonNegative = 1.0  # in units of the Langevin noise
    dc_calls: NonNegativeInt | None = None  # network calls in DC; None: one a step; 0: reuse the last output
    ode_steps: PositiveInt = 10


class Denoiser(Protocol):
    def __call__(
        self, v: Tensor, sigma: BatchScalar, ac_noise: BatchScalar, condition: Condition = WHITE_NOISE
    ) -> Tensor:
        """`ac_noise` is in units of σ. `condition` describes v, so it applies to the prior's calls at this σ."""


MakeDenoiser = Callable[[WrappedPrior, BatchGenerator, Corrections], Denoiser]


def compute_anchor_weight(sigma: BatchScalar) -> BatchScalar:
    """κ = 1/σ_s². Uncapped, ηκ passes 2 above σ = 6.3 and DC blows up.

    Below the networks' range σ_s = σ and η ∝ σ², as the convergence theorem asks; the paper's η blows up there too.
    """
    capped, tight = clamp_max(100 * sigma, 10), 1 / sigma**2
    if isinstance(sigma, Tensor):
        return torch.where(sigma >= MIN_TRAINED_SIGMA, capped, tight)
    return capped if sigma >= MIN_TRAINED_SIGMA else tight


def tweedie(prior: WrappedPrior, noise: BatchGenerator, corrections: Corrections) -> Denoiser:
    """No correction: the prior alone."""
    return lambda v, sigma, ac_noise, condition=WHITE_NOISE: prior(v, sigma, condition)


@dataclass
class AcDc:
    prior: WrappedPrior
    noise: BatchGenerator
    corrections: Corrections
    final: Literal["tweedie", "ode"] = "tweedie"
    dc_steps: NonNegativeInt = 10
    dc_rate: Positive = 5e-4

    def __post_init__(self) -> None:
        self.stages: dict[str, Tensor] = {}  # of the last call
        self._mirrored_noise: Tensor | None = None

    def __call__(
        self, v: Tensor, sigma: BatchScalar, ac_noise: BatchScalar, condition: Condition = WHITE_NOISE
    ) -> Tensor:
        a = self.auto_correct(v, sigma, ac_noise)
        w = self.directional_correct(a, sigma, self.stages.get("output", v), condition)
        self.stages = {"input": v, "ac": a, "dc": w, "output": self.finish(w, sigma, condition)}
        return self.stages["output"]

    def auto_correct(self, v: Tensor, sigma: BatchScalar, ac_noise: BatchScalar) -> Tensor:
        """AC: add noise of the level that the prior expects."""
        n = self.noise.like(v) if self._mirrored_noise is None else self._mirrored_noise
        self._mirrored_noise = -n if self.corrections.antithetic and self._mirrored_noise is None else None
        return v + ac_noise * sigma * n

    def directional_correct(
        self, a: Tensor, sigma: BatchScalar, denoised: Tensor, condition: Condition = WHITE_NOISE
    ) -> Tensor:
        """DC: Langevin steps w ← w + η·((D − w)/σ² + κ·(a − w)) + √(2η)·n, anchored at a.

        While D is held the steps are linear, so a stretch of them is one Gaussian draw. With one call
        a step, every stretch has length 1 and this is the paper's update.
        """
        eta, kappa = self.dc_rate * sigma * clamp_max(sigma / MIN_TRAINED_SIGMA, 1), compute_anchor_weight(sigma)
        replaced_fraction = eta * (1 / sigma**2 + kappa)  # the fraction of w that a step replaces
        calls = self.dc_steps if self.corrections.dc_calls is None else self.corrections.dc_calls
        stretches = min(max(calls, 1), self.dc_steps)
        w = a
        for stretch in range(stretches):
            if calls:
                denoised = self.prior(w, sigma, condition)
            steps = len(range(stretch, self.dc_steps, stretches))
            decay = (1 - replaced_fraction) ** steps
            drift = eta * (1 - decay) / replaced_fraction
            w = decay * w + drift * kappa * a + drift / sigma**2 * denoised
            if self.corrections.dc_noise:
                variance = 2 * eta * sum((1 - replaced_fraction) ** (2 * k) for k in range(steps))
                w = w + self.corrections.dc_noise * variance**0.5 * self.noise.like(w)
        return w

    def finish(self, w: Tensor, sigma: BatchScalar, condition: Condition = WHITE_NOISE) -> Tensor:
        if self.final == "ode":
            return solve_ode(self.prior, w, sigma, self.corrections.ode_steps)
        return self.prior(w, sigma, condition)
