"""Failed allocations in CPU memory."""

import numpy as np
import pytest
import torch
from helpers import run, table
from PIL import Image

from acdc_exp.core.errors import UserError
from acdc_exp.runs import evaluate, tune

UNADDRESSABLE_SIZE = 2**60  # bytes; the allocator rejects it at once, so no memory is used
ALLOCATORS = {
    "torch": lambda: torch.empty(UNADDRESSABLE_SIZE, dtype=torch.uint8),
    "numpy": lambda: np.empty(UNADDRESSABLE_SIZE, np.uint8),
}


@pytest.mark.parametrize("library", ALLOCATORS)
def test_eval_halves_the_batch_and_fails_only_the_oversized_image(photos, tmp_path, monkeypatch, library):
    def solve_small_problems(method, problem, *arguments, solve=evaluate.solve):
        return ALLOCATORS[library]() if problem.y.numel() > 3 * 24 * 24 else solve(method, problem, *arguments)

    monkeypatch.setattr(evaluate, "solve", solve_small_problems)
    Image.new("RGB", (32, 32)).save(photos / "a.png")
    with pytest.raises(UserError, match=r"a\.png: out of CPU memory.*1 of 3 images failed"):
        run(photos, tmp_path / "out", "baseline=first_guess")
    assert [row["status"] for row in table(tmp_path / "out" / "metrics.csv")] == ["refused", "ok", "ok"]


def test_run_job_reports_a_failed_allocation_outside_the_solver(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(evaluate, "read_truth", lambda *arguments: ALLOCATORS["torch"]())
    with pytest.raises(UserError, match="out of CPU memory"):
        run(photos, tmp_path / "out", "baseline=first_guess")


def test_tune_does_not_score_a_failed_allocation_as_a_trial(photos, tmp_path, monkeypatch):
    def solve_first_trial(*arguments, solve=tune.solve):
        return ALLOCATORS["torch"]() if (tmp_path / "out" / "trials.csv").exists() else solve(*arguments)

    monkeypatch.setattr(tune, "solve", solve_first_trial)
    with pytest.raises(UserError, match="out of CPU memory"):
        run(photos, tmp_path / "out", "mode=tune", "baseline=cg", "tune.trials=2")
    assert len(table(tmp_path / "out" / "trials.csv")) == 1
