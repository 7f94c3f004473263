import pytest

from acdc_exp.config.budget import count_nfe, fit_steps
from acdc_exp.core.constraints import DdpmSteps
from acdc_exp.core.errors import NotApplicable
from acdc_exp.solvers.base import State

TASK = {"name": "denoise", "_target_": "acdc_exp.tasks.pointwise.Denoising", "noise_std": 0.05}


def make_groups(count_calls, steps=10):
    def solve(problem, prior, noise, *, steps: DdpmSteps):
        for _ in range(count_calls(steps)):
            prior(problem.y, 0.1)
        yield State(problem.y, 1, {})

    return {"task": TASK, "baseline": {"name": "custom", "_target_": solve, "steps": steps}}


@pytest.mark.parametrize("count_calls", [lambda k: k, lambda k: 3 * k + 7, lambda k: k // 5, lambda k: k * k])
@pytest.mark.parametrize("nfe", [13, 100])
def test_fit_steps_finds_the_largest_step_count_within_the_budget(count_calls, nfe):
    expected = max(steps for steps in range(1, 1001) if count_calls(steps) <= nfe)
    assert fit_steps(make_groups(count_calls), nfe)["baseline"]["steps"] == expected


def test_fit_steps_respects_the_solvers_own_limit():
    assert fit_steps(make_groups(lambda k: k // 100, 200), 50)["baseline"]["steps"] == 1000


@pytest.mark.parametrize("constant", [0, 1])
def test_fit_steps_keeps_a_method_of_constant_cost(constant):
    assert fit_steps(make_groups(lambda k: constant), 50)["baseline"]["steps"] == 10


def test_fit_steps_rejects_a_budget_below_the_minimum():
    with pytest.raises(NotApplicable, match="at least 60 NFE, which exceeds nfe=50"):
        fit_steps(make_groups(lambda k: 30 * k), 50)


def test_count_nfe_gives_the_maximum_of_a_method_with_early_stopping():
    def solve(problem, prior, noise):
        for _ in range(9):
            if (prior(problem.y, 0.1) - problem.y).abs().max() < problem.noise_std:
                break
        yield State(problem.y, 1, {})

    assert count_nfe({"task": TASK, "baseline": {"name": "custom", "_target_": solve}}) == 9
