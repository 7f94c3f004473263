"""Noise levels, penalties and the other per-iteration choices of the splitting solvers. None: learned."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal, cast

from pydantic import Field

from acdc_exp.core.constraints import Fraction, NonNegative, NonNegativeInt, Positive, PositiveInt
from acdc_exp.core.errors import UserError
from acdc_exp.core.optimize import Adam
from acdc_exp.core.tensors import BatchScalar
from acdc_exp.denoisers import Corrections
from acdc_exp.denoisers.ode import get_karras_sigmas
from acdc_exp.likelihoods.base import MIN_NOISE_STD

MAX_STEPS = 1_000_000
MIN_SIGMA = 1e-7  # the resolution of fp32 on [-1, 1]
REFERENCE_NOISE_STD = 0.05  # the paper's, at which every schedule's values are stated


@dataclass(frozen=True, kw_only=True)
class SigmaSchedule:
    """The noise level of each iteration."""

    spacing: Literal["linear", "karras"] = "karras"
    sigma_start: Positive | None
    sigma_end: Positive | None
    sigma_gain: Positive = 1.0  # multiplies the levels, whether learned or given
    path: Path | None = None  # of a learned schedule network, in place of the prior's own
    anneal: NonNegativeInt  # iterations from sigma_start to sigma_end: the paper's W
    hold: NonNegativeInt = 0  # iterations at sigma_end after those
    decay: Annotated[float, Field(gt=0, le=1)] = 1.0  # σ is multiplied by this at each of the held iterations
    follow_noise: Fraction = 0.0  # the fraction of sigma_end that is proportional to noise_std

    def __post_init__(self) -> None:
        if not 0 < self.count <= MAX_STEPS:
            raise UserError(f"schedule.anneal and schedule.hold must add up to between 1 and {MAX_STEPS:,}")

    @property
    def count(self) -> int:
        return self.anneal + self.hold

    def get_final_sigma(self, noise_std: float) -> float:
        """Where the annealing ends."""
        assert self.sigma_end is not None
        louder = max(noise_std, MIN_NOISE_STD) / REFERENCE_NOISE_STD
        return self.sigma_end * (1 + self.follow_noise * (louder - 1))

    def sigmas(self, noise_std: float) -> list[float]:
        end = self.get_final_sigma(noise_std)
        start = max(self.sigma_start or 0, end)
        if self.spacing == "linear":
            annealing = [start + (end - start) * k / self.anneal for k in range(self.anneal)]
        else:
            annealing = get_karras_sigmas(start, end, self.anneal)
        held = [max(end * self.decay**k, MIN_SIGMA) for k in range(self.hold)]
        return [self.sigma_gain * sigma for sigma in annealing + held]


@dataclass(frozen=True, kw_only=True)
class PenaltySettings:
    """How x and z are tied together, and how x is found."""

    rho: Positive | None
    rho_gain: Positive = 1.0  # multiplies the penalty, given or learned
    rho_power: NonNegative = 0.0  # the penalty at level σ is rho / σ^rho_power
    rho_growth: Annotated[float, Field(ge=1)] = 1.0  # γ of adaptive ρ; 1 turns it off
    rho_threshold: Positive = 0.99
    dual_step: NonNegative | None = 1.0
    x_update: Literal["fast", "adam"] = "fast"
    adam: Adam = field(default_factory=Adam)

    def penalty(self, sigma: BatchScalar) -> BatchScalar:
        assert self.rho is not None
        return self.rho_gain * self.rho / sigma**self.rho_power


@dataclass(frozen=True, kw_only=True)
class Initialisation:
    warm_start: bool = False
    starts: NonNegativeInt = (
        0  # for an ambiguous operator: random starts of the search that comes before the prior is asked
    )
    generations: NonNegativeInt = 0  # and further rounds of walks from the best of them


@dataclass(frozen=True, kw_only=True)
class Postprocessing:
    """From iterates to the result."""

    average: PositiveInt | None = 1  # the result is the mean of this many last iterates
    polish: bool | None = False  # end by putting the measured pixels back and denoising at their own noise level
    chains: Annotated[int, Field(ge=1, le=1000)] = 1  # independent runs, whose results are averaged
    turns: bool = False  # each call, and each chain, shows the prior another flip or turn of the image
    similar: Fraction = 0.0  # the weight of NL-Ridge in the result

    def get_averaging_weight(self, k: int, count: int) -> float | None:
        return self.average and get_running_mean_weight(k, count, self.average)


def get_running_mean_weight(k: int, count: int, averaged: int) -> float:
    """Of iterate k in the running mean of the last `averaged` of `count`."""
    return 1 / max(k + 1 - max(count - averaged, 0), 1)


@dataclass(frozen=True)
class Schedule:
    """Users see the settings of all five parts as one flat list."""

    levels: SigmaSchedule
    coupling: PenaltySettings
    corrections: Corrections
    start: Initialisation
    finish: Postprocessing

    @classmethod
    def owners(cls) -> dict[str, Any]:
        """For each setting, the field of the part that has it."""
        return {setting.name: part for part in fields(cls) for setting in fields(cast(Any, part.type))}

    def changed(self, **values: Any) -> "Schedule":
        owners, parts = self.owners(), dict(vars(self))
        for name in parts:
            parts[name] = replace(parts[name], **{key: values[key] for key in values if owners[key].name == name})
        return Schedule(**parts)

    @property
    def is_learned(self) -> bool:
        levels, coupling, finish = self.levels, self.coupling, self.finish
        values = levels.sigma_start, levels.sigma_end, coupling.rho, coupling.dual_step, self.corrections.ac_noise
        return None in (*values, finish.average, finish.polish)
