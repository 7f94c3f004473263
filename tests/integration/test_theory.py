import numpy as np
import pytest
import torch
from helpers import dense_matrix, make_job, make_problem, manifest, photographs, run, table

from acdc_exp.core.random import BatchGenerator
from acdc_exp.theory import measure

GAUSSIAN = "prior=mixture", "prior.weights=[1]", "prior.means=[0]", "prior.scale=0.1"


def run_diagnose(photos, out, *overrides):
    run(photos, out, "mode=diagnose", *overrides)
    return manifest(out)["constants"], {row["condition"]: row["verdict"] for row in table(out / "conditions.csv")}


def test_diagnose_recovers_gaussian_constants(photos, tmp_path):
    overrides = "task=denoise", "denoiser=tweedie", "schedule=paper", "diagnose.sigma=0.2"
    constants, statuses = run_diagnose(photos, tmp_path, *GAUSSIAN, *overrides)
    expected = {"smoothness": 20, "coercivity": 20, "epsilon": 0.8, "delta": 0, "mu": 400, "rho": 100}
    assert {key: constants[key] for key in expected} == pytest.approx(expected, abs=0.02)
    assert statuses["ρε < μ(1 + ε − 2ε²)"] == "consistent with the samples"
    assert (statuses["ρ is constant"], statuses["ρ is adaptive"]) == ("met", "violated")
    assert sum(float(row["y"]) for row in table(tmp_path / "figures" / "smoothness.csv")) == 2 * 1000


def test_diagnose_checks_convergent_schedule_with_bundled_prior(photos, tmp_path):
    constants, statuses = run_diagnose(
        photos, tmp_path, "task=sr", "schedule=convergent", "diagnose.pairs=20", "dataset.size=16"
    )
    assert constants["delta"] > 0 and statuses["the loss is μ-strongly convex"] == "violated"
    assert statuses["ρ is adaptive"] == statuses["σ and σ_s fall to 0"] == "met"


@pytest.mark.parametrize("task", ["circular_blur", "motion_blur", "inpaint_box", "hdr", "phase_retrieval"])
def test_strong_convexity_matches_dense_svd(task):
    truth = photographs(8, 8)[:1]
    problem = make_problem(make_job(f"task={task}"), truth)
    mu, exact = measure.estimate_strong_convexity(problem, truth, BatchGenerator([0]))
    if task in ("hdr", "phase_retrieval"):
        assert mu < 0.01 and not exact
    else:
        true = torch.linalg.svdvals(dense_matrix(problem.operator, (3, 8, 8))).min().item() ** 2 / 0.05**2
        assert true - 1e-3 <= mu <= true + (1e-3 if exact else 2)


@pytest.mark.parametrize("task", ["gaussian_blur", "motion_blur", "hdr"])
def test_convergent_schedule_drives_residuals_to_zero(photos, tmp_path, task):
    run(photos, tmp_path, f"task={task}", "schedule=convergent")
    rows = table(tmp_path / "figures" / "residuals.csv")
    for series in ("RMS of x − z", "change of x, z and u"):
        values = np.array([float(row["y"]) for row in rows if row["series"] == series])
        assert values[-1] < 1e-3 * values[15]


@pytest.mark.parametrize(
    ("denoiser", "form"), [("acdc_tweedie", "stationary"), ("acdc_tweedie", "finite"), ("acdc_ode", "ode")]
)
def test_bounds_hold_for_gaussian_prior(photos, tmp_path, denoiser, form):
    """Its score is −x, so M is 1."""
    overrides = "prior.scale=1", "diagnose.smoothness=1", "task=denoise", "schedule=paper", "schedule.sigma_start=1.2"
    constants, statuses = run_diagnose(
        photos, tmp_path, *GAUSSIAN[:3], *overrides, f"denoiser={denoiser}", "diagnose.pairs=4", "dataset.size=12"
    )
    rows = [{key: float(value or "nan") for key, value in row.items()} for row in table(tmp_path / "bounds.csv")]
    for row in rows:
        if row["sigma"] ** 2 + 0.1 < 1:
            assert row["gap"] < row[f"gap_bound_{form}"] and row["residual"] < row[f"c_{form}"]
    assert np.isnan(rows[0][f"c_{form}"]) and rows[-1]["sigma"] == pytest.approx(0.1)
    assert 0 < constants["wandering"] < constants["radius"] and (tmp_path / "figures" / "bounds.pdf").is_file()
    assert statuses["the iterates stay within r"] == "consistent with the samples"
