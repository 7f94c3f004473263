"""Means, intervals, ranks and paired tests. The images are the sample; seeds and runs are averaged first."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.special
import scipy.stats

from acdc_exp.metrics.catalog import Metric

SIGNIFICANCE = 0.05


class Difference(NamedTuple):
    mean: float
    interval: float  # the half-width of the 95% t interval
    p_value: float  # after Holm's correction


@dataclass
class Score:
    values: np.ndarray  # (seeds, images in name order); a set metric has one column
    rank: int | None = None
    p_value: float | None = None  # against the best, uncorrected
    difference: Difference | None = None  # from the reference method

    def __post_init__(self) -> None:
        self.per_image = self.values.mean(0)
        self.mean = float(self.per_image.mean())
        self.std, self.seed_std = _compute_std(self.per_image), _compute_std(self.values.mean(1))
        count = len(self.per_image)
        self.interval = float(scipy.special.stdtrit(count - 1, 0.975)) * self.std / math.sqrt(count)


def _compute_std(values: np.ndarray) -> float:
    return float(values.std(ddof=1)) if len(values) > 1 else math.nan


def compute_p_values(scores: Sequence[Score], reference: Score) -> np.ndarray:
    """Of the two-sided paired t-test of each score against `reference`: 1 if they are equal, NaN for one image."""
    if len(reference.per_image) < 2:
        return np.full(len(scores), math.nan)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of differences without variance
        result = scipy.stats.ttest_rel(np.stack([score.per_image for score in scores]), reference.per_image, axis=-1)
    return np.nan_to_num(result.pvalue, nan=1)


def correct_holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's step-down adjustment, which bounds the probability of any false rejection among the `p_values`."""
    order, adjusted = np.argsort(p_values), np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def rank_scores(methods: Sequence[Sequence[Score]], metric: Metric) -> None:
    """Set `rank` and `p_value`. Each of the `methods` competes with its best score; equal printed means tie."""
    if (optimum := metric.optimum) is None or len(methods) < 2:
        return

    def compute_loss(score: Score) -> float:
        mean = float(format(score.mean, metric.number_format))
        return abs(mean - optimum) if math.isfinite(optimum) else -math.copysign(1, optimum) * mean

    scores = sorted((min(candidates, key=compute_loss) for candidates in methods), key=compute_loss)
    ranks = {loss: rank for rank, loss in enumerate(dict.fromkeys(map(compute_loss, scores)), 1)}
    for score, p_value in zip(scores, compute_p_values(scores, scores[0]), strict=True):
        score.rank = ranks[compute_loss(score)]
        score.p_value = None if score.rank == 1 else float(p_value)


def compare_scores(scores: Sequence[Score], reference: Score) -> None:
    """Set each score's `difference` from `reference`. The `scores` are the family of Holm's correction."""
    for score, p_value in zip(scores, correct_holm(compute_p_values(scores, reference)), strict=True):
        difference = Score((score.per_image - reference.per_image)[None])
        score.difference = Difference(difference.mean, difference.interval, float(p_value))
