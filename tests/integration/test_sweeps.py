import errno
import os
import random
import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import torch
from helpers import ROOT, acdc, arguments, job_of, manifest, run, table, write_photographs
from hydra import compose, initialize_config_dir
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf
from PIL import Image
from report_helpers import report_tables

from acdc_exp import cli
from acdc_exp.cli import run_job
from acdc_exp.config import build
from acdc_exp.config.compose import CONF, compose_config, compose_sweep
from acdc_exp.config.launching import SWEPT_KEYS, Sweep
from acdc_exp.core import gpus
from acdc_exp.data import fetch


def read_scores(out):
    return [(row["image"], row["psnr"]) for row in table(out / "metrics.csv")]


def list_records(out):
    return {record.name: record.stat().st_mtime_ns for record in out.glob("records/*.json")}


class Killed(BaseException):
    pass


@pytest.mark.parametrize("fault", [Killed(), OSError(errno.ENOSPC, "No space left on device")])
def test_eval_loses_nothing_when_stopped_at_any_write(tmp_path, monkeypatch, fault):
    """From a random write on, nothing reaches the disk, as after a kill or when the disk is full."""
    photos = write_photographs(tmp_path / "photos", [f"{index}.png" for index in range(8)], (12, 12))
    settings, out, rng = ("batch_size=1", "budget=0.2"), tmp_path / "out", random.Random(0)
    config, done = compose_config(arguments(photos, out, *settings)), {}

    for _ in range(20):
        writes = iter(range(rng.randrange(14)))

        def fsync(descriptor, writes=writes):
            if next(writes, None) is None:
                raise fault

        with monkeypatch.context() as patch, pytest.raises(type(fault)):
            patch.setattr(os, "fsync", fsync)
            run_job(config)
        assert done.items() <= (done := list_records(out)).items()
        assert not list(out.rglob("*.partial")) and all(Image.open(file).load() for file in out.rglob("*.png"))
    assert len(done) > 2
    run_job(config)
    assert done.items() <= list_records(out).items()
    assert read_scores(out) == read_scores(run(photos, tmp_path / "undisturbed", *settings))


@pytest.mark.parametrize("launcher", ["local", "gpus"])
def test_launcher_runs_shards_that_the_report_merges(photos, tmp_path, launcher):
    overrides = arguments(photos, tmp_path / "out", "shards=2", "shard=0,1", "batch_size=1")
    result = acdc("-m", f"hydra/launcher={launcher}", *overrides, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    run(photos, tmp_path / "whole", "batch_size=1")
    assert float(report_tables(tmp_path / "out")[0]["psnr"]) == pytest.approx(
        float(report_tables(tmp_path / "whole")[0]["psnr"]), abs=0.02
    )


def test_claim_gpu_gives_workers_different_gpus(tmp_path):
    claim = gpus.claim_gpu.__wrapped__
    first, second = claim(tmp_path, 2), claim(tmp_path, 2)
    assert (first[0], second[0]) == (0, 1) and claim(tmp_path, 2)[1] is None


def test_sweep_loads_its_prior_once(photos, tmp_path):
    build._load_prior.cache_clear()
    for task in ("sr", "hdr", "denoise"):
        run(photos, tmp_path, f"task={task}", in_sweep=True)
    assert build._load_prior.cache_info().misses == 1
    assert [manifest(directory)["state"] for directory in tmp_path.glob("folder_*")] == ["complete"] * 3


SWEEP_FILES = [
    file
    for kind in ("local", "paper")
    for file in sorted((ROOT / "sweeps" / kind).glob("*.yaml"))
    if file.stem != "base"
]


@pytest.mark.parametrize(
    "file",
    SWEEP_FILES,
    ids=lambda file: f"{file.parent.name}/{file.stem}",
)
def test_sweep_files_compose_into_distinct_jobs(file):
    configs = list(compose_sweep(file, []))
    assert len({job_of(config, True).get_output_directory() for config in configs}) == len(configs)
    if file.parent.name == "paper":
        assert {
            Path(config[group]["path"]).name for config in configs for group in ("dataset", "prior")
        } <= fetch.SOURCES.keys()


@pytest.mark.parametrize(
    ("name", "overrides", "last_job"),
    [
        ("paper/table4_baselines", [], "dataset=imagenet task=nonlinear_blur baseline=pmc"),
        ("local/table4_ours", ["task=hdr,sr"], "task=sr denoiser=acdc_ode"),
        ("local/table1_tuned", ["task=sr", "baseline=dps,ddrm", "baseline.steps=1000"], "task=sr baseline=ddrm"),
    ],
)
def test_compose_sweep_matches_hydra(name, overrides, last_job):
    *_, config = compose_sweep(ROOT / "sweeps" / f"{name}.yaml", overrides)
    prefix = f"hydra.searchpath=['{ROOT / 'sweeps'}']", "+" + name.replace("/", "=")
    expected = compose_config([*prefix, *last_job.split(), *overrides[2:]])
    assert config | {"typed": None} == expected | {"typed": None}


def run_make(*arguments, cwd=ROOT):
    command = ["make", "--silent", "--old-file=.venv/.installed", *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, env=os.environ | {"MAKEFLAGS": ""})


def test_make_dry_run_lists_jobs_with_their_total_and_writes_nothing(tmp_path):
    arguments = "SCALE=paper", "DRY=1", f"OUT={tmp_path}/runs", f"DATA={tmp_path}", "ARGS=task=sr,nonlinear_blur"
    result = run_make("table5", *arguments)
    *jobs, total = result.stdout.splitlines()
    assert [int(line.split(": ")[1].split()[0]) for line in jobs] == [1210, 110, 110, 4510, 410, 410]
    assert (total, result.stderr, list(tmp_path.iterdir())) == ("Total: 676,000 NFE in 6 jobs", "", [])


def test_make_benchmark_needs_only_the_images(tmp_path):
    for name in ("ffhq", "imagenet"):
        write_photographs(tmp_path / name, [f"{index}.png" for index in range(100)], (4, 4))
    overrides = "ARGS=task=gaussian_blur dataset=ffhq dataset.limit=1 metrics=[psnr] wandb.mode=disabled"
    result = run_make("benchmark", f"DATA={tmp_path}", f"OUT={tmp_path}", overrides)
    assert (result.returncode, result.stderr) == (0, "") and "skipping task=nonlinear_blur" in result.stdout
    text = (tmp_path / "benchmark" / "report" / "paper.tex").read_text("utf-8")
    assert "AC-DC, published & 30.40 & 1210 & --" in text and "unpublished sample" in text
    assert re.search(r"AC-DC & [\d.]+ & 4 & ", text)


def test_wandb_run_has_the_sweeps_group_and_its_swept_values(photos, tmp_path, monkeypatch):
    runs = []

    def record_run(**options):
        runs.append(options)
        return MagicMock()

    overrides = arguments(photos, tmp_path, "wandb.mode=offline", "baseline=cg", "baseline.steps=2,3", "seed=0,1")
    monkeypatch.setattr("wandb.init", record_run)
    monkeypatch.setattr(sys, "argv", ["acdc", "-m", *overrides])
    monkeypatch.setenv(SWEPT_KEYS, "")
    monkeypatch.setattr(Sweep, "directory", None)
    monkeypatch.setattr(HydraConfig.instance(), "cfg", None)
    monkeypatch.chdir(tmp_path)
    cli._run_hydra_job()
    expected = [f"baseline.steps={steps} seed={seed}" for steps in (2, 3) for seed in (0, 1)]
    assert [options["name"].split(" ", 1)[1] for options in runs] == expected
    assert len({options["group"] for options in runs}) == 1 and runs[0]["group"]
    first, second, third, fourth = (options["config"]["experiment"] for options in runs)
    assert first == second != third == fourth


@pytest.mark.parametrize("file", sorted((ROOT / "sweeps" / "wandb").iterdir()), ids=lambda file: file.stem)
def test_wandb_sweep_files_give_valid_commands(file):
    from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

    sweep = OmegaConf.to_container(OmegaConf.load(file))
    values = {
        key: space.get("value", space.get("min")) or space["values"][-1] for key, space in sweep["parameters"].items()
    }
    expanded = create_sweep_command_args({"args": {key: {"value": value} for key, value in values.items()}})
    *fixed, macro = sweep["command"][2:]
    job = job_of(compose_config([*fixed, *expanded[macro.strip("${}")]]))
    assert job.options.wandb.mode == "online" and callable(build.build_solver(job.groups, torch.device("cpu")))


def test_dashboard_serialises():
    from acdc_exp.report.dashboard import build_dashboard

    text = build_dashboard("someone", "acdc_exp")._to_model().model_dump_json()
    assert "curve/psnr" in text and "grid" in text and "experiment" in text


def test_local_launcher_limits_jobs_exposes_gpus_and_shows_failures(tmp_path, monkeypatch):
    (tmp_path / "probe.py").write_text(
        "import os, time\n"
        "def images(path):\n"
        "    start = time.time(); time.sleep(0.5)\n"
        "    raise ValueError(f\"{start} {time.time()} gpus={os.environ['CUDA_VISIBLE_DEVICES']}\")\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    overrides = "hydra/launcher=local", "jobs=1", "seed=0,1", "device=cpu", "dataset._target_=probe.images"
    result = acdc("-m", *overrides, cwd=tmp_path)
    first, second = sorted(line.split()[2:5] for line in result.stderr.splitlines() if "ValueError" in line)
    assert result.returncode == 1 and first[2] == "gpus=3,5" and float(first[1]) < float(second[0])


def test_sweep_cancels_its_slurm_jobs(tmp_path, monkeypatch):
    (tmp_path / ".submitit" / "4711").mkdir(parents=True)
    (tmp_path / ".submitit" / "4711" / "4711_submission.sh").touch()
    (tmp_path / "scancel").write_text(f'#!/bin/sh\necho "$@" > "{tmp_path}/cancelled"\n')
    (tmp_path / "scancel").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(Sweep, "directory", tmp_path)
    Sweep.cancel()
    assert (tmp_path / "cancelled").read_text() == "4711\n"


def test_lpips_sweep_uses_the_skipped_image_as_its_reference(tmp_path, monkeypatch):
    faces = write_photographs(tmp_path / "ffhq", ["B.png", "a.png"], (12, 12))
    (faces / "A.txt").write_text("notes")
    monkeypatch.setenv("DATA", str(tmp_path))
    overrides = ["+paper=lpips_term_box", "dataset=ffhq", "term=lpips", f"hydra.searchpath=[file://{ROOT / 'sweeps'}]"]
    with initialize_config_dir(str(CONF), version_base=None):
        assert compose("config", overrides).term.reference == str(faces / "B.png")
