import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from filelock import FileLock
from helpers import CPU, TASKS, manifest, run, table, write_photographs
from PIL import Image
from report_helpers import report_tables

from acdc_exp.core.errors import NotApplicable, UserError
from acdc_exp.metrics.distribution import compute_frechet_distance, load_dino
from acdc_exp.runs import evaluate


def read_pixels(path):
    return np.array(Image.open(path)).astype(float)


def read_modification_times(out):
    return {path.name: path.stat().st_mtime_ns for path in (out / "restored").iterdir()}


def test_eval_writes_a_complete_run_directory(photos, tmp_path):
    out = run(photos, tmp_path / "out", "task=sr", "metrics=[psnr,ssim,lpips]", "curves=true")
    rows, history = table(out / "metrics.csv"), table(out / "history.csv")
    assert list(rows[0]) == ["image", "run", "psnr", "ssim", "lpips", "nfe", "backward", "seconds", "status"]
    assert [(row["image"], row["status"]) for row in rows] == [("a.png", "ok"), ("b.png", "ok"), ("c.png", "ok")]
    error = read_pixels(out / "restored" / "b.png") - read_pixels(photos / "b.png")
    assert float(rows[1]["psnr"]) == pytest.approx(10 * np.log10(255**2 / np.mean(error**2)), abs=1e-3)
    assert len(history) == 3 * int(rows[0]["nfe"]) and {"sigma", "rho", "primal_residual", "lpips"} <= history[0].keys()
    assert float(history[-1]["psnr"]) == pytest.approx(float(rows[-1]["psnr"]), abs=0.05)
    assert Image.open(out / "measured" / "a.png").size == (12, 12) and Image.open(out / "grid.png").width > 3 * 256
    record = manifest(out)
    assert (record["format"], record["state"], len(record["inputs"]), len(record["weights"])) == (1, "complete", 3, 64)


@pytest.mark.parametrize("task", TASKS)
def test_eval_is_independent_of_batch_and_order(photos, tmp_path, task):
    settings = (f"task={task}", "precision=fp32", "schedule.anneal=6", "schedule.hold=0")
    settings += ("schedule.starts=4", "schedule.generations=0") * (task == "phase_retrieval")
    batched = run(photos, tmp_path / "batched", *settings)
    alone = run(photos / "c.png", tmp_path / "alone", *settings)
    (photos / "a.png").rename(photos / "z.png")
    reordered = run(photos, tmp_path / "reordered", *settings, "batch_size=2")
    for other in (alone, reordered):
        for kind in ("measured", "restored"):
            difference = np.abs(read_pixels(other / kind / "c.png") - read_pixels(batched / kind / "c.png"))
            slack = 1 + 7 * (task == "saturated_blur")  # L-BFGS magnifies rounding
            share = 0.1 if task == "motion_blur" else 0.02  # rounding can give conjugate gradients one more step
            assert difference.max() <= slack and difference.mean() < share * slack**2


def test_eval_accepts_mixed_sizes_depths_and_names(tmp_path):
    photos = write_photographs(tmp_path / "é, (1)=[b]", ["a.png", "a.jpg", "=[red]&.png"], (21, 13))
    Image.fromarray(np.linspace(9000, 50000, 35 * 18).reshape(35, 18).astype("uint16")).save(photos / "deep.png")
    out = run(photos, tmp_path / "out ${x}")
    assert len(list((out / "restored").iterdir())) == 4
    restored = Image.open(out / "restored" / "deep.png")
    assert (restored.mode, restored.size) == ("I;16", (18, 35))
    assert np.abs(np.array(restored) - read_pixels(photos / "deep.png")).mean() < 800


def test_eval_resumes_with_only_missing_or_changed_images(photos, tmp_path):
    out = run(photos, tmp_path / "out", "dataset.limit=2")
    first = read_modification_times(out)
    run(photos, out, "batch_size=1", "metrics=[psnr,ssim]")
    second = read_modification_times(out)
    assert first.items() < second.items() and all(row["ssim"] for row in table(out / "metrics.csv"))

    (out / "restored" / "a.png").unlink()
    Image.new("RGB", (24, 24), "red").save(photos / "b.png")
    run(photos, out)
    assert [name for name, time in sorted(read_modification_times(out).items()) if time != second[name]] == [
        "a.png",
        "b.png",
    ]
    run(photos, out, "dataset.limit=1")
    assert len(table(out / "metrics.csv")) == 3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("seed=1", "seed was 0, is now 1"),
        ("task=sr", "task.name was gaussian_blur"),
        ("precision=bf16", "precision was fp32"),
    ],
)
def test_eval_rejects_a_directory_of_another_identity(photos, tmp_path, change, cause):
    out = run(photos, tmp_path / "out", "precision=fp32")
    before = (read_modification_times(out), manifest(out))
    with pytest.raises(UserError, match=cause):
        run(photos, out, change)
    assert (read_modification_times(out), manifest(out)) == before
    assert manifest(run(photos, out))["precision"] == "fp32"


def test_eval_identity_includes_the_kernel_file(photos, tmp_path):
    settings = ("task=motion_blur", f"task.kernel={tmp_path / 'kernel.npy'}")
    np.save(tmp_path / "kernel.npy", np.ones((3, 3)))
    run(photos, tmp_path / "out", *settings)
    np.save(tmp_path / "kernel.npy", np.eye(3))
    with pytest.raises(UserError, match=r"task\.kernel was"):
        run(photos, tmp_path / "out", *settings)


def test_eval_rejects_a_foreign_or_locked_directory(photos, tmp_path):
    with FileLock(tmp_path / "busy" / ".lock"), pytest.raises(UserError, match="another job"):
        run(photos, tmp_path / "busy")
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(UserError, match="not a run directory"):
        run(photos, tmp_path)
    assert (tmp_path / "config.yaml").read_text() == "mine"


def test_eval_isolates_and_retries_an_unreadable_image(photos, tmp_path):
    whole, out = (photos / "a.png").read_bytes(), tmp_path / "out"
    (photos / "a.png").write_bytes(whole[:200])
    with pytest.raises(UserError, match=r"cannot read a\.png.*1 of 3 images failed"):
        run(photos, out)
    assert [row["status"] for row in table(out / "metrics.csv")] == ["unreadable", "ok", "ok"]
    assert manifest(out)["state"] == "failed"
    (photos / "a.png").write_bytes(whole)
    assert manifest(run(photos, out))["state"] == "complete"


def test_eval_keeps_a_result_while_its_input_is_unreadable(photos, tmp_path):
    out = run(photos, tmp_path / "out")
    before = read_modification_times(out), table(out / "metrics.csv")
    (photos / "a.png").rename(tmp_path / "away")
    (photos / "a.png").symlink_to(tmp_path / "unmounted")
    with pytest.raises(UserError, match=r"cannot read a\.png"):
        run(photos, out)
    (tmp_path / "away").rename(tmp_path / "unmounted")
    assert (read_modification_times(run(photos, out)), table(out / "metrics.csv")) == before


def test_eval_isolates_a_diverged_image(photos, tmp_path):
    Image.new("RGB", (24, 24), "white").save(photos / "b.png")
    with pytest.raises(UserError, match=r"b\.png diverged"):
        run(photos, tmp_path / "out", "prior._target_=report_helpers.load_prior_that_diverges_on_white")
    assert [row["status"] for row in table(tmp_path / "out" / "metrics.csv")] == ["ok", "diverged", "ok"]
    assert sorted(read_modification_times(tmp_path / "out")) == ["a.png", "c.png"]


def test_eval_halves_the_batch_when_gpu_memory_runs_out(photos, tmp_path, monkeypatch):
    def solve_single_images(method, problem, *rest, solve=evaluate.solve):
        if problem.shape[0] > 1:
            raise torch.OutOfMemoryError
        return solve(method, problem, *rest)

    monkeypatch.setattr(evaluate, "solve", solve_single_images)
    assert len(read_modification_times(run(photos, tmp_path / "out"))) == 3


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["task.noise_std=-0.1"], r"task\.noise_std=-0\.1 is not valid"),
        (["task.noise_std=nan"], r"task\.noise_std"),
        (["task=sr", "task.factor=2.5"], r"task\.factor"),
        (["task=inpaint_box", "task.side=100"], "does not fit"),
        (["task=motion_blur", "task.kernel=nothing.npy"], "not a file"),
        (["task=nonlinear_blur"], "GOPRO_wVAE"),
        (["schedule.anneal=0"], r"schedule\.anneal"),
        (["+schedule.typo=1"], "not a setting"),
        (["metrics=[niqe]"], "metrics=niqe"),
        (["nfe=10", "budget=2"], "remove one"),
        (["nfe=5", "baseline=daps", "preset=published"], "daps needs at least 20 NFE"),
        (["prior=ffhq", "prior.path=nothing.pt"], "no checkpoint"),
        (["device=tpu"], "device=tpu"),
        (["dataset.start=3"], "past the dataset"),
        (["baseline=ddrm", "task=hdr"], "ddrm needs .* task=hdr"),
        (["baseline=dps", "term=lpips", "term.reference=a.png"], "no x-update"),
        (["mode=paint"], "mode=paint"),
    ],
)
def test_eval_rejects_invalid_settings_before_any_work(photos, tmp_path, overrides, message):
    with pytest.raises(UserError, match=message) as caught:
        run(photos, tmp_path / "out", *overrides)
    assert "\n" not in str(caught.value) and not (tmp_path / "out").exists()


def test_sweep_records_a_method_that_is_not_applicable(photos, tmp_path):
    with pytest.raises(NotApplicable):
        run(photos, tmp_path / "out", "baseline=ddrm", "task=hdr", in_sweep=True)
    assert [manifest(directory)["state"] for directory in (tmp_path / "out").iterdir()] == ["not_applicable"]


def test_eval_saves_the_mean_and_std_of_several_runs(photos, tmp_path):
    out, single = (
        run(photos, tmp_path / "out", "runs=3", "baseline=ddrm"),
        run(photos, tmp_path / "one", "baseline=ddrm"),
    )
    runs = np.stack([read_pixels(out / "restored" / directory / "a.png") for directory in ("", "run1", "run2")])
    np.testing.assert_array_equal(runs[0], read_pixels(single / "restored" / "a.png"))
    np.testing.assert_allclose(read_pixels(out / "restored" / "mean" / "a.png"), runs.mean(0), atol=1)
    np.testing.assert_allclose(
        127.5 * np.load(out / "spread" / "a.npy").transpose(1, 2, 0), runs.std(0, ddof=1), atol=0.7
    )
    rows = table(out / "metrics.csv")[:4]
    assert [(row["run"], row["nfe"]) for row in rows] == [("0", "20"), ("1", "20"), ("2", "20"), ("mean", "60")]
    assert float(rows[3]["psnr"]) > max(float(row["psnr"]) for row in rows[:3])


def test_eval_reports_success_and_a_choice_in_phase_retrieval(photos, tmp_path):
    out = run(photos, tmp_path / "out", "task=phase_retrieval", "runs=2", "schedule.anneal=5", "schedule.starts=0")
    rows = table(out / "metrics.csv")
    assert [row["run"] for row in rows[:4]] == ["0", "1", "mean", "chosen"] and rows[3]["psnr"] in (
        rows[0]["psnr"],
        rows[1]["psnr"],
    )
    assert all(float(row["success"]) == (float(row["psnr"]) > 25) for row in rows)
    assert np.load(out / "measured" / "a.npy").shape == (3, 36, 36)


def test_lpips_term_pulls_the_result_to_its_reference(photos, tmp_path):
    from acdc_exp.data.images import read_image
    from acdc_exp.metrics import lpips

    settings, reference = ("task=inpaint_box", "schedule.anneal=4"), photos / "b.png"
    term = ("term=lpips", "term.weight=100", f"term.reference={reference}")
    outs = (
        run(photos / "a.png", tmp_path / "plain", *settings),
        run(photos / "a.png", tmp_path / "term", *settings, *term),
    )
    plain, drawn = (
        lpips(read_image(out / "restored" / "a.png").pixels[None], read_image(reference).pixels[None]) for out in outs
    )
    assert drawn < 0.97 * plain  # three quarters of the image are measured
    with pytest.raises(UserError, match="its truth"):
        run(reference, tmp_path / "cheat", *settings, *term)


def test_wandb_logs_each_job_offline(photos, tmp_path):
    for task in ("sr", "hdr", "hdr"):
        run(photos, tmp_path / task, f"task={task}", "wandb.mode=offline", "wandb.group=trial")
    directory = tmp_path / "hdr" / "wandb"
    assert len(list(directory.glob("offline-run-*"))) == 1
    leet = subprocess.run(
        [sys.executable, "-m", "wandb", "leet", "summary", directory], capture_output=True, check=True
    )
    logged = json.loads(leet.stdout)
    assert logged["config"]["task"]["name"] == "hdr" and logged["config"]["experiment"].startswith("folder_hdr")
    assert logged["summary"]["image_count"] == logged["summary"]["images"]["nrows"] == 3
    scores = [float(row["psnr"]) for row in table(tmp_path / "hdr" / "metrics.csv")]
    assert logged["summary"]["psnr"] == pytest.approx(np.mean(scores)) and "curve/sigma" in logged["summary"]
    (images,) = directory.glob("offline-run-*/files/media/table/images*.json")
    assert len(json.loads(images.read_text())["data"]) == 3 and list(
        directory.glob("offline-run-*/files/media/images/grid*")
    )


def test_wandb_failure_does_not_end_the_job(photos, tmp_path, monkeypatch, capsys):
    import wandb

    class Disconnected:
        def __getattr__(self, name):
            raise ConnectionResetError("Connection lost")

    monkeypatch.setattr(wandb, "init", lambda **settings: Disconnected())
    record = manifest(run(photos, tmp_path / "out", "wandb.mode=offline"))
    assert (record["state"], record["wandb"]) == ("complete", None) and capsys.readouterr().err.count(
        "W&B stopped"
    ) == 1


def test_eval_does_not_score_its_own_grid_when_out_is_the_dataset(photos):
    expected = table(run(photos, photos, "baseline=first_guess") / "metrics.csv")
    assert [row["image"] for row in expected] == ["a.png", "b.png", "c.png"]
    assert table(run(photos, photos, "baseline=first_guess") / "metrics.csv") == expected


def test_eval_scores_a_users_image_named_grid(tmp_path):
    dataset_directory = write_photographs(tmp_path / "images", ["grid.png"])
    (dataset_directory / "run.json").write_text('{"exposure": 1}')
    rows = table(run(dataset_directory, tmp_path / "out", "baseline=first_guess") / "metrics.csv")
    assert [row["image"] for row in rows] == ["grid.png"]


@pytest.mark.parametrize("baseline", ["files", "tv", "cg", "fbp", "first_guess"])
def test_eval_loads_no_prior_for_a_classical_baseline(photos, tmp_path, baseline):
    overrides = {"files": [f"baseline.path={photos}"], "fbp": ["task=ct"]}.get(baseline, [])
    out = run(photos, tmp_path / "out", f"baseline={baseline}", f"prior.path={tmp_path / 'missing'}", *overrides)
    assert manifest(out)["weights"] is None
    assert min(float(row["psnr"]) for row in table(out / "metrics.csv")) > 15


@pytest.mark.parametrize(("baseline", "expected"), [("acdc", 11), ("diffpir", 11), ("daps", 10), ("tv", 0)])
def test_eval_spends_the_nfe_budget_or_the_nearest_below(photos, tmp_path, baseline, expected):
    out = run(photos / "a.png", tmp_path / "out", f"baseline={baseline}", "nfe=11")
    assert int(table(out / "metrics.csv")[0]["nfe"]) == expected


@pytest.mark.parametrize("task", ["inpaint_random", "sr", "mri"])
def test_residual_added_later_equals_that_of_a_direct_run(photos, tmp_path, task):
    def run_residual(name, metrics):
        out = run(photos, tmp_path / name, f"task={task}", "baseline=first_guess", f"metrics={metrics}")
        return [float(row.get("residual", "nan")) for row in table(out / "metrics.csv")]

    run_residual("later", "[psnr]")
    assert run_residual("later", "[psnr,residual]") == pytest.approx(run_residual("direct", "[residual]"), abs=1e-5)


@pytest.mark.parametrize("task", ["inpaint_random", "gaussian_blur"])
def test_residual_of_the_ground_truth_is_the_noise_level(photos, tmp_path, task):
    overrides = f"task={task}", "task.noise_std=0.1", "baseline=files", f"baseline.path={photos}", "metrics=[residual]"
    rows = table(run(photos, tmp_path / "out", *overrides) / "metrics.csv")
    assert np.mean([float(row["residual"]) for row in rows]) == pytest.approx(0.1, rel=0.05)


def test_eval_rescores_saved_images_after_a_plugin_is_edited(photos, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    times = []
    for value in (1, 20):
        (tmp_path / "edited_metric.py").write_text(f"score = lambda images, truths: [{value}] * len(images)")
        out = run(photos, tmp_path / "out", "baseline=first_guess", "metrics=[edited_metric.score]")
        del sys.modules["edited_metric"]
        times.append(read_modification_times(out))
        assert float(report_tables(out)[0]["edited_metric.score"]) == value
    assert times[0] == times[1]


def test_fd_dino_merges_shards_and_grows_with_the_noise(photos, tmp_path, capsys):
    out, overrides = tmp_path / "runs", ("task=denoise", "baseline=first_guess", "metrics=[fd_dino]")
    run(photos, out, *overrides, "task.noise_std=0.01", in_sweep=True)
    for shard in (0, 1):
        run(photos, out, *overrides, "task.noise_std=0.5", "shards=2", f"shard={shard}", in_sweep=True)
    assert "FD-DINO on 3 images: biased" in capsys.readouterr().err
    low, high = (float(row["fd_dino"]) for row in report_tables(out))
    with torch.no_grad():
        features = [
            load_dino(CPU)(torch.tensor(np.stack(list(map(read_pixels, files))) / 255).permute(0, 3, 1, 2).float())
            for files in (out.glob("*shard*/restored/*.png"), photos.iterdir())
        ]
    assert high == pytest.approx(compute_frechet_distance(*(x.double().numpy() for x in features)), rel=1e-3)
    assert 0 < 5 * low < high and "biased upward" in (out / "report" / "paper.tex").read_text("utf-8")
