import shlex
import subprocess
import sys
import zipfile

import pytest
from helpers import ROOT, acdc, arguments, manifest, run, table

from acdc_exp.config.compose import CONF, compose_config
from acdc_exp.config.job import Job
from acdc_exp.runs import evaluate, restore, train


def test_help_does_not_import_torch():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "acdc_exp", "--help"], capture_output=True, text=True
    )
    assert result.returncode == 0 and "gaussian_blur" in result.stdout
    assert " torch" not in result.stderr


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["task=nope"], "choose from"),
        (["mode=restore", "input=."], "set task= to one of circular_blur"),
        (["tusk=sr"], "tusk"),
        (["task.noise_std=-1"], "task.noise_std"),
        (["dataset=folder", "dataset.path=."], "holds no images"),
        (
            [
                "dataset.size=16",
                "dataset.limit=1",
                "metrics=[psnr]",
                "wandb.mode=disabled",
                "schedule=annealed",
                "denoiser.dc_rate=10",
            ],
            "diverged",
        ),
    ],
)
def test_cli_reports_invalid_input_in_one_line(tmp_path, overrides, cause):
    result = acdc(*overrides, cwd=tmp_path)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert cause in line


@pytest.mark.parametrize("path", ["a,b", "it's=é (1)"])
def test_cli_suggests_valid_quoting(path):
    message = acdc(f"+note={path}").stderr
    (suggested,) = shlex.split(message.partition("; type ")[2].rpartition(" (or")[0])
    assert compose_config([suggested])["note"] == path


def test_sweep_continues_after_failure(photos, tmp_path):
    result = acdc(
        "-m", *arguments(photos, tmp_path / "out", "task=nonlinear_blur,hdr,sr", "baseline=ddrm"), cwd=tmp_path
    )
    assert result.returncode == 1 and "Traceback" not in result.stderr
    states = {
        manifest(directory)["identity"]["task"]["name"]: manifest(directory)["state"]
        for directory in (tmp_path / "out").iterdir()
    }
    assert states == {"nonlinear_blur": "failed", "hdr": "not_applicable", "sr": "complete"}


def test_config_yaml_repeats_the_run(photos, tmp_path):
    first = run(photos, tmp_path / "first", "task=motion_blur", "seed=3")
    assert acdc("--config-path", str(first), "out=again", cwd=tmp_path).returncode == 0
    assert table(tmp_path / "again" / "metrics.csv")[0]["psnr"] == table(first / "metrics.csv")[0]["psnr"]


@pytest.mark.parametrize(
    ("overrides", "prior"),
    [
        ([], "compact"),
        (["dataset=ffhq"], "ffhq"),
        (["dataset=imagenet", "prior=drunet"], "drunet"),
        (["+experiment=cifar10"], "cifar10"),
        (["dataset=cifar10"], "cifar10"),
        (["dataset=folder"], "compact"),
        (["+experiment=mmse_mnist"], "compact"),
    ],
)
def test_datasets_select_their_prior(overrides, prior):
    assert compose_config(overrides)["prior"]["name"] == prior


def test_wheel_runs_outside_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, ROOT], check=True, capture_output=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert len(list((tmp_path / "site/acdc_exp/conf").rglob("*.yaml"))) == len(list(CONF.rglob("*.yaml")))
    result = acdc(
        "dataset.size=24", "metrics=[psnr]", "wandb.mode=disabled", cwd=tmp_path / "site"
    )  # -m looks here first
    assert result.returncode == 0, result.stderr
    assert list((tmp_path / "site").glob("outputs/demo_gaussian_blur_*/grid.png"))


@pytest.mark.parametrize(
    ("mode", "overrides", "unused"),
    [
        (
            evaluate,
            "baseline=dps schedule.rho=2 train.steps=1 input=a stages=1",
            "schedule.rho train.steps input stages",
        ),
        (evaluate, "baseline=first_guess budget=2 sizes=px32 curves=true", "budget"),
        (
            restore,
            "mode=restore task=motion_blur task.intensity=1 metrics=[psnr] dataset.size=9",
            "task.intensity metrics dataset.size",
        ),
        (train, "mode=train task=sr runs=2 seed=1 prior=ffhq", "task runs prior"),
    ],
)
def test_job_lists_unused_keys(mode, overrides, unused):
    job = Job(mode.Options, compose_config(overrides.split()))
    assert job.unused(word.partition("=")[0] for word in overrides.split()) == unused.split()


def test_cli_prints_unused_keys(photos, tmp_path):
    result = acdc(*arguments(photos, tmp_path / "out", "baseline=first_guess", "+metric=ssim", "schedule=paper"))
    assert (result.returncode, result.stderr) == (0, "note: this job does not use metric, schedule\n")
