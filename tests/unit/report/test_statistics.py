import math

import numpy as np
import pytest

from acdc_exp.metrics.catalog import METRICS
from acdc_exp.report.statistics import Score, compare_scores, compute_p_values, correct_holm, rank_scores


def make_score(*values):
    return Score(np.array([values], float))


def test_score_takes_images_as_the_sample_and_seeds_for_the_spread():
    score = Score(np.array([[10.0, 20.0], [12.0, 22.0], [14.0, 24.0]]))
    assert (score.mean, score.seed_std, score.std) == pytest.approx((17, 2, 10 / math.sqrt(2)))
    assert score.interval == pytest.approx(5 * math.tan(0.475 * math.pi))  # one degree of freedom: Cauchy


def test_compute_p_values_matches_the_cauchy_tail_and_handles_constant_differences():
    scores = [make_score(1, 3), make_score(0, 0), make_score(1, 1)]
    assert compute_p_values(scores, make_score(0, 0)) == pytest.approx([1 - 2 * math.atan(2) / math.pi, 1, 0])
    assert np.isnan(compute_p_values([make_score(1)], make_score(0))).all()


def test_correct_holm_matches_a_worked_example():
    assert correct_holm(np.array([0.01, 0.04, 0.03, 0.005])) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert correct_holm(np.array([0.9, 0.6])) == pytest.approx([1, 1])


def test_compare_scores_controls_the_family_wise_error_rate():
    rng, rejections = np.random.default_rng(0), 0
    for _ in range(200):
        reference, *scores = (make_score(*values) for values in rng.normal(size=(9, 6)))
        compare_scores(scores, reference)
        rejections += any(score.difference.p_value < 0.05 for score in scores)
    assert 1 <= rejections <= 16  # about 55 without the correction


@pytest.mark.parametrize(
    ("metric", "means", "expected"),
    [
        ("psnr", [30.001, 30.004, 29], [1, 1, 2]),
        ("lpips", [0.3, 0.1, 0.2], [3, 1, 2]),
        ("coverage", [1.0, 0.94, 0.8], [2, 1, 3]),
        ("residual", [0.1, 0.2, 0.3], [None] * 3),
    ],
)
def test_rank_scores_follows_the_metrics_optimum(metric, means, expected):
    scores = list(map(make_score, means))
    rank_scores([[score] for score in scores], METRICS[metric])
    assert [score.rank for score in scores] == expected


def test_rank_scores_ranks_one_row_of_each_method():
    single, mean, other = map(make_score, (30, 31, 20))
    rank_scores([[single, mean], [other]], METRICS["psnr"])
    assert (single.rank, mean.rank, other.rank) == (None, 1, 2)
