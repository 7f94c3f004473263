"""Run directories and checkpoints as releases 0.1.0 (tests/released) and 0.2.0 (tests/released_0_2) wrote them."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import yaml
from helpers import ROOT, acdc, table
from PIL import Image
from report_helpers import report

import acdc_exp
from acdc_exp.cli import run_job
from acdc_exp.likelihoods import ColouredGaussian
from acdc_exp.operators import GaussianBlur, Identity

RELEASE_0_2 = ROOT / "tests" / "released_0_2"


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(ROOT / "tests" / "released", tmp_path / "released")


def test_checkpoint_format_1_keeps_its_output(released):
    prior = acdc_exp.load_prior("compact", released / "trained", precision="fp32")
    output = prior(torch.linspace(-1, 1, 192).view(1, 3, 8, 8), 0.3)
    np.testing.assert_allclose(output, np.load(released / "trained_output.npy"), atol=1e-5)


def test_report_reads_a_run_of_release_0_1(released):
    (row,) = report(released)
    assert float(row["psnr"]) == pytest.approx(
        np.mean([float(r["psnr"]) for r in table(released / "evaluated/metrics.csv")])
    )
    assert row["status"] == "ok" and list(released.glob("report/figures/*pictures.png"))


@pytest.mark.parametrize(
    ("run", "overrides"), [("evaluated", "dataset.path=photos"), ("restored", "input=photos/a.png task.noise_std=0.17")]
)
def test_saved_settings_repeat_a_run(released, run, overrides):
    result = acdc("--config-path", str(released / run), *overrides.split(), "out=again", cwd=released)
    assert (result.returncode, result.stderr) == (0, "")
    before, after = (np.array(Image.open(released / name / "restored" / "a.png"), int) for name in (run, "again"))
    assert np.abs(before - after).mean() < 3  # the weights have changed; resizing the input gives 34 and 13


def test_the_examples_of_its_docs_run(released):
    result = subprocess.run(
        [sys.executable, "-W", "error::UserWarning", released / "examples.txt"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


def test_checkpoint_format_2_keeps_its_hash_and_every_conditioned_output():
    prior = acdc_exp.load_prior("compact", RELEASE_0_2 / "trained", precision="fp32")
    y, expected = (
        0.8 * torch.linspace(-1, 1, 192).view(1, 3, 8, 8).flip(3),
        np.load(RELEASE_0_2 / "trained_outputs.npz"),
    )
    outputs = {
        "plain": prior(y, 0.3),
        "correlated": acdc_exp.restore(y, Identity(), ColouredGaussian(0.1, 1.0), prior=prior),
        "solved": acdc_exp.restore(y, GaussianBlur(y.shape, 1.0, 5), 0.05, prior=prior),
    }
    assert prior.weights == expected["weights_hash"]
    for name, output in outputs.items():
        np.testing.assert_allclose(output, expected[name], atol=1e-4, err_msg=name)


def test_report_reads_a_run_of_release_0_2(tmp_path):
    (row,) = report(shutil.copytree(RELEASE_0_2, tmp_path / "runs"))
    (expected,) = table(RELEASE_0_2 / "evaluated" / "metrics.csv")
    assert row["status"] == "ok" and float(row["psnr"]) == pytest.approx(float(expected["psnr"]))


@pytest.mark.parametrize("run", ["evaluated", "restored"])
def test_config_of_release_0_2_runs_with_its_removed_keys_and_moved_targets(tmp_path, run):
    text = (RELEASE_0_2 / run / "config.yaml").read_text().replace("/study", (ROOT / "tests" / "released").as_posix())
    run_job(yaml.safe_load(text) | {"out": str(tmp_path)})
    before, after = (np.array(Image.open(root / "restored" / "a.png"), int) for root in (RELEASE_0_2 / run, tmp_path))
    assert np.abs(before - after).mean() < 4  # the bundled weights are not those of that release
