"""Run directories whose files are damaged, locked or edited."""

import errno
import io
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import manifest, restore, run, table, write_photographs
from PIL import Image
from report_helpers import report, report_tables, write_fake_run


def truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def test_report_rebuilds_tables_and_curves_from_the_records(photos, tmp_path):
    out = run(photos, tmp_path / "runs" / "a", "curves=true")
    before = report(tmp_path / "runs")
    pd.read_csv(out / "metrics.csv").to_csv(out / "metrics.csv", sep=";", decimal=",", index=False)
    truncate_file(out / "curves.json")
    assert report(tmp_path / "runs") == before and list(tmp_path.glob("runs/report/figures/*curves.png"))


def test_eval_recomputes_a_truncated_result(photos, tmp_path, capsys):
    out = run(photos, tmp_path / "runs" / "a")
    whole = (out / "restored" / "b.png").read_bytes()
    truncate_file(out / "restored" / "b.png")
    report(tmp_path / "runs")
    assert "b.png; run its job again" in capsys.readouterr().out
    run(photos, out)
    assert "b.png is damaged" in capsys.readouterr().err
    np.testing.assert_allclose(Image.open(out / "restored" / "b.png"), Image.open(io.BytesIO(whole)), atol=1)


def test_eval_completes_while_metrics_csv_is_locked(photos, tmp_path, monkeypatch, capsys):
    out, replace = run(photos, tmp_path / "runs" / "a", "dataset.limit=1"), Path.replace

    def replace_unless_locked(source, target):
        if target.name == "metrics.csv":
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_unless_locked)
        assert manifest(run(photos, out))["state"] == "complete"
    assert "metrics.csv is open in another program" in capsys.readouterr().err
    assert report_tables(tmp_path / "runs")[0]["n"] == "3" and len(table(run(photos, out) / "metrics.csv")) == 3


def test_eval_names_the_path_of_a_failed_write(photos, tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match=r"cannot write .*run\.json: No space"):
        run(photos, tmp_path / "out")


def retouch_image(path):
    """Returns the file's new content."""
    pixels = np.array(Image.open(path))
    pixels[:8, :8] = 0
    Image.fromarray(pixels).save(path)
    return path.read_bytes()


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_restore_keeps_a_retouched_result_and_backs_it_up_before_recomputing(tmp_path, capsys, suffix):
    inputs = write_photographs(tmp_path / "inputs", [f"a{suffix}"])
    overrides = "task=denoise", "task.noise_std=0.05", "baseline=first_guess"
    out = restore(inputs, tmp_path / "out", *overrides)
    retouched = retouch_image(result := out / "restored" / f"a{suffix}")
    restore(inputs, out, *overrides)
    assert result.read_bytes() == retouched and "Reused 1 of 1" in capsys.readouterr().out

    write_photographs(inputs, [f"a{suffix}"], (20, 20))
    restore(inputs, out, *overrides)
    assert Image.open(result).size == (20, 20)
    assert {file.name: file.read_bytes() for file in out.glob("backup/**/*.*")} == {result.name: retouched}


def test_eval_never_scores_a_retouched_result(photos, tmp_path, capsys):
    out = run(photos, tmp_path / "out", "baseline=first_guess")
    retouched = retouch_image(out / "restored" / "b.png")
    run(photos, out, "baseline=first_guess")
    assert (out / "restored" / "b.png").read_bytes() == retouched and "was edited" in capsys.readouterr().err
    row = table(run(photos, out, "baseline=first_guess", "metrics=[psnr,psnr_y]") / "metrics.csv")[1]
    assert float(row["psnr_y"]) > float(row["psnr"]) > 15
    assert np.array(Image.open(out / "restored" / "b.png"))[:8, :8].mean() > 50
    assert (out / "backup" / "restored" / "b.png").read_bytes() == retouched


def test_eval_backs_up_every_foreign_file_that_it_replaces(photos, tmp_path):
    out = run(photos, tmp_path / "out", "baseline=first_guess", "dataset.limit=1")
    for name in ("metrics.csv", "grid.png", "restored/b.png"):
        (out / name).write_text(name)
    run(photos, out, "baseline=first_guess")
    (out / "metrics.csv").write_text("second edit")
    run(photos, out, "baseline=first_guess")
    backups = {file.relative_to(out / "backup").as_posix(): file.read_text() for file in out.glob("backup/**/*.*")}
    expected = {name: name for name in ("metrics.csv", "grid.png", "restored/b.png")}
    assert backups == expected | {"metrics-2.csv": "second edit"}
    assert len(table(out / "metrics.csv")) == 3


def test_report_backs_up_an_edited_table(tmp_path):
    write_fake_run(tmp_path / "a", [1, 2])
    report(tmp_path)
    (tmp_path / "report" / "paper.tex").write_text("edited caption")
    report(tmp_path)
    assert [file.read_text() for file in tmp_path.glob("report/backup/**/*")] == ["edited caption"]


def test_restore_recomputes_a_truncated_array(tmp_path):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).random((24, 24)))
    arguments = tmp_path / "a.npy", tmp_path / "out", "task=denoise", "task.noise_std=0.05", "baseline=first_guess"
    expected = np.load(result := restore(*arguments) / "restored" / "a.npy")
    truncate_file(result)
    restore(*arguments)
    np.testing.assert_array_equal(np.load(result), expected)


def test_tune_resumes_after_an_incomplete_journal_entry(photos, tmp_path, capsys):
    out = run(photos, tmp_path / "out", "mode=tune", "baseline=cg", "tune.trials=2")
    expected = table(out / "trials.csv")
    with (out / "study.log").open("ab") as journal:
        journal.write(b'{"op_code":4,"wor')
    rows = table(run(photos, out, "mode=tune", "baseline=cg", "tune.trials=3") / "trials.csv")
    assert rows[:2] == expected and len(rows) == 3 and "Reused 2 trials" in capsys.readouterr().out


def test_tune_discards_the_journal_of_a_run_without_results(photos, tmp_path):
    out = run(photos, tmp_path / "out", "mode=tune", "baseline=cg", "tune.trials=1")
    (out / "trials.csv").unlink()  # as if the disk had filled up before it was written
    (row,) = table(run(photos, out, "mode=tune", "baseline=tv", "preset=published", "tune.trials=1") / "trials.csv")
    assert float(row["baseline.weight"]) == 10
