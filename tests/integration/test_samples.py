import numpy as np
import pytest
import torch
from helpers import PHOTO, manifest, restore, run, table
from PIL import Image

import acdc_exp
from acdc_exp.cli import run_job
from acdc_exp.config.compose import compose_config, make_text_override
from acdc_exp.operators import Inpainting


def test_solve_returns_samples_with_their_mean_and_std():
    operator = Inpainting(torch.rand(12, 12) < 0.5)
    y = operator(0.3 * torch.randn(2, 1, 12, 12))
    result = acdc_exp.solve(y, operator, 0.05, samples=3, schedule="quality", budget=0.25)
    assert result.samples.shape == (3, *y.shape) and not torch.equal(*result.samples[:2])
    torch.testing.assert_close((result.image, result.spread), (result.samples.mean(0), result.samples.std(0)))
    with pytest.raises(acdc_exp.UserError, match="samples=3 and runs=2"):
        acdc_exp.solve(y, operator, 0.05, samples=3, runs=2)


def test_restore_saves_samples_in_the_files_units_without_retries(tmp_path):
    np.save(tmp_path / "a.npy", 10.0 * PHOTO[:24, :24, 0])
    out = restore(tmp_path / "a.npy", tmp_path / "out", "task=gaussian_blur", "task.std=3", "samples=2")
    samples, mean, std = (np.load(out / kind / "a.npy") for kind in ("samples", "restored", "spread"))
    np.testing.assert_allclose(samples.mean(0), mean, atol=0.01)
    np.testing.assert_allclose(samples.std(0, ddof=1), std[0], atol=0.01)
    assert table(out / "metrics.csv")[0]["nfe"] == "8"


def test_report_scores_and_draws_samples(photos, tmp_path):
    out = run(photos, tmp_path / "runs" / "a", "task=inpaint_box", "samples=3", "budget=0.25")
    schedule = manifest(out)["identity"]["schedule"]
    assert (schedule["chains"], schedule["average"], schedule["similar"]) == (1, 1, 0)
    run_job(compose_config(["mode=report", "wandb.mode=disabled", make_text_override("input", out.parent)]))
    (row,) = (row for row in table(out.parent / "report" / "report.csv") if row.get("crps"))
    assert 0 < float(row["crps"]) < 0.1 and float(row["diversity"]) > 0
    for name in ("samples", "calibration"):
        assert Image.open(next(out.parent.glob(f"report/figures/*_{name}.png"))).width > 500
