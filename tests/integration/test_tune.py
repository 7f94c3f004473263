"""From a method to its row in a table: tuning, presets, and other programs' results."""

import numpy as np
import pytest
import scipy.ndimage
from helpers import KERNEL, manifest, photographs, run, table, write_photographs
from PIL import Image
from report_helpers import report_tables

import acdc_exp
from acdc_exp.core.errors import UserError
from acdc_exp.operators import Identity

UNTUNED = "baseline=dpir", "task=denoise", "preset=published", "baseline.steps=2"


def test_tune_resumes_and_its_preset_reproduces_its_score(photos, tmp_path):
    out = run(photos, tmp_path / "tuned", "mode=tune", *UNTUNED, "tune.trials=3")
    before = table(out / "trials.csv")
    rows = table(run(photos, out, "mode=tune", *UNTUNED, "tune.trials=7") / "trials.csv")
    best = max(float(row["psnr"]) for row in rows)
    assert rows[:3] == before and len(rows) == 7 and best > float(rows[0]["psnr"])

    run(photos, tmp_path / "runs", *UNTUNED[:2], f"preset={out}", in_sweep=True)
    run(
        write_photographs(tmp_path / "other", size=(20, 20)),
        tmp_path / "runs",
        *UNTUNED[:2],
        f"preset={out}",
        in_sweep=True,
    )
    other, same = report_tables(tmp_path / "runs")
    assert float(same["psnr"]) == pytest.approx(best, abs=0.05) and same["method"] == "DPIR"
    assert (same["tuned_on_these_images"], other["tuned_on_these_images"]) == ("True", "")
    assert acdc_exp.solve(photographs(), Identity(), 0.05, baseline="dpir", preset=out).cost["nfe"] == 2
    with pytest.raises(UserError, match="has not been tuned for task=sr"):
        run(photos, tmp_path / "wrong", "baseline=dpir", "task=sr", f"preset={out}")


def test_tune_explains_a_missing_search_space(photos, tmp_path):
    with pytest.raises(UserError, match="add search"):
        run(photos, tmp_path, "mode=tune", "baseline=first_guess")


def test_eval_gives_bicubic_its_published_score_on_set5(shared, tmp_path):
    (external := tmp_path / "external").mkdir()
    for file in (shared / "public" / "set5").iterdir():
        truth = Image.open(file)
        truth.resize((truth.width // 2, truth.height // 2)).resize(truth.size).save(external / f"{file.stem}.png")
    overrides = "task=sr", "baseline=files", f"baseline.path={external}", "metrics=[psnr_y]", "crop=2"
    rows = table(run(shared / "public" / "set5", tmp_path / "out", *overrides) / "metrics.csv")
    assert np.mean([float(row["psnr_y"]) for row in rows]) == pytest.approx(33.66, abs=0.02)


def test_eval_exports_the_problem_and_scores_external_results(photos, tmp_path):
    np.save(tmp_path / "kernel.npy", KERNEL[:, :3])
    task = "task=circular_blur", f"task.kernel={tmp_path / 'kernel.npy'}", "task.noise_std=0"
    run(photos, tmp_path / "runs", *task, "export=true", in_sweep=True)
    (exported,) = tmp_path.glob("runs/*/exported/a.npz")
    given, truth = np.load(exported), np.array(Image.open(photos / "a.png")).transpose(2, 0, 1) / 127.5 - 1
    np.testing.assert_allclose(given["y"], scipy.ndimage.convolve(truth, given["kernel"][None], mode="wrap"), atol=1e-5)

    external = write_photographs(tmp_path / "external", ["a.png", "b.png"], (24, 20))
    external_overrides = (*task, "baseline=files", f"baseline.path={external}", "label=Theirs")
    with pytest.raises(UserError, match=r"a\.png is 24×20 colour, but .* 24×24"):
        run(photos, tmp_path / "runs", *external_overrides, in_sweep=True)
    with pytest.raises(UserError, match="no images named c"):
        run(photos, write_photographs(external, ["a.png", "b.png"]).parent / "runs", *external_overrides, in_sweep=True)
    write_photographs(external, ["a.png", "b.png", "c.bmp"])
    run(photos, tmp_path / "runs", *external_overrides, in_sweep=True)
    own, other = report_tables(tmp_path / "runs")
    assert (other["method"], other["psnr_rank"], other["nfe"], own["psnr_rank"]) == ("Theirs", "1", "", "2")
    assert "kernel kernel.npy" in own["table"]


def test_eval_selects_the_preset_of_its_nfe(photos, tmp_path):
    for nfe in (2, 4):
        run(photos, tmp_path / "presets", "mode=tune", *UNTUNED[:3], f"nfe={nfe}", "tune.trials=1", in_sweep=True)
    overrides = *UNTUNED[:2], f"preset={tmp_path / 'presets'}"
    out = run(photos, tmp_path / "out", *overrides, "nfe=4")
    assert (table(out / "metrics.csv")[0]["nfe"], manifest(out)["origin"]) == ("4", "tuned")
    with pytest.raises(UserError, match="holds 2 presets"):
        run(photos, tmp_path / "other", *overrides, "nfe=3")
