"""Jobs whose `_target_` is in a user's own module: their identity, precision and compilation."""

import shutil
import subprocess
import sys

import pytest
import torch
from helpers import CPU, manifest, run, table
from torch import nn

from acdc_exp.config.build import get_weights_hash, load_prior
from acdc_exp.core.errors import UserError
from acdc_exp.priors.base import Prior

USER_MODULE = """
from acdc_exp.operators import Operator
from acdc_exp.solvers.base import State

def solve(problem, prior, noise):
    from user_package.constants import GAIN
    yield State(GAIN * prior(problem.y, 0.1), 1, {})

class ScalingOperator(Operator):
    def __init__(self):
        super().__init__()

    def forward(self, x):
        return 1.0 * x

def load_prior(path):
    return lambda x, sigma: 1.0 * x
"""
SOLVER = "baseline=first_guess", "baseline._target_=user_module.solve", "prior=mixture"
FUNCTION_PRIOR = "baseline=dpir", "preset=published", "prior._target_=user_module.load_prior"


def unload_user_modules():
    for name in [name for name in sys.modules if name.startswith(("user_module", "user_package"))]:
        del sys.modules[name]


def edit_source(file, old, new):
    file.write_text(file.read_text().replace(old, new))
    unload_user_modules()


@pytest.fixture
def source_directory(tmp_path, monkeypatch):
    directory = tmp_path / "source"
    (directory / "user_package").mkdir(parents=True)
    (directory / "user_module.py").write_text(USER_MODULE)
    (directory / "user_package" / "constants.py").write_text("from .values import GAIN\n")
    (directory / "user_package" / "values.py").write_text("GAIN = 1.0\n")
    monkeypatch.syspath_prepend(directory)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield directory
    unload_user_modules()


def test_eval_reuses_results_only_until_an_imported_file_is_edited(photos, tmp_path, source_directory, capsys):
    def run_sweep_job():
        run(photos, tmp_path / "runs", *SOLVER, in_sweep=True)
        return capsys.readouterr().out.splitlines()[0]

    assert [run_sweep_job(), run_sweep_job()] == ["Reused 0 of 3 results.", "Reused 3 of 3 results."]
    edit_source(source_directory / "user_package" / "values.py", "1.0", "0.0")
    assert run_sweep_job() == "Reused 0 of 3 results."
    worse, better = sorted(float(table(file)[0]["psnr"]) for file in tmp_path.glob("runs/*/metrics.csv"))
    assert better > worse + 3


@pytest.mark.parametrize(
    ("group", "overrides"),
    [
        ("baseline", SOLVER),
        ("prior", FUNCTION_PRIOR),
        ("task", ("baseline=first_guess", "task=denoise", "task._target_=user_module.ScalingOperator")),
    ],
)
def test_eval_rejects_an_output_directory_of_other_source_code(photos, tmp_path, source_directory, group, overrides):
    run(photos, tmp_path / "out", *overrides)
    edit_source(source_directory / "user_module.py", "1.0", "0.5")
    with pytest.raises(UserError, match=rf"the source code of {group}\._target_ has changed"):
        run(photos, tmp_path / "out", *overrides)


def test_eval_rejects_an_output_directory_after_a_function_priors_file_is_edited(photos, tmp_path, source_directory):
    (weights_file := tmp_path / "weights.txt").write_text("1")
    run(photos, tmp_path / "out", *FUNCTION_PRIOR, f"prior.path={weights_file}")
    weights_file.write_text("2")
    with pytest.raises(UserError, match=r"prior\.path was sha256:6b86b273"):
        run(photos, tmp_path / "out", *FUNCTION_PRIOR, f"prior.path={weights_file}")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_manifest_records_the_git_commit_of_user_code(photos, tmp_path, source_directory, monkeypatch):
    def run_git(*arguments):
        options = "-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"
        return subprocess.check_output(["git", *options, *arguments], cwd=source_directory, text=True).strip()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    assert manifest(run(photos, tmp_path / "out", *SOLVER))["git_commits"] == {}
    run_git("init")
    run_git("add", ".")
    run_git("commit", "--no-verify", "-m", "Add a solver")
    commit = run_git("rev-parse", "HEAD")
    assert manifest(run(photos, tmp_path / "out", *SOLVER))["git_commits"] == {"baseline": commit}
    edit_source(source_directory / "user_module.py", "1.0", "0.5")
    assert manifest(run(photos, tmp_path / "edited", *SOLVER))["git_commits"] == {"baseline": f"{commit}-dirty"}


class ScalingModule(nn.Module):
    """Its gain, 1 + 2⁻¹², rounds to 1 in bf16."""

    upright = True

    def __init__(self, path=None):
        super().__init__()
        self.network = nn.Conv2d(3, 3, 1, groups=3, bias=False)
        nn.init.constant_(self.network.weight, 1 + 2**-12)

    def forward(self, x, sigma):
        return self.network(x)


class ScalingPrior(ScalingModule, Prior):
    pass


def make_scaling_function():
    return ScalingModule().forward


@pytest.mark.parametrize("target", ["ScalingModule", "ScalingPrior", "make_scaling_function"])
def test_load_prior_applies_precision_and_compile_to_user_code(target, monkeypatch):
    settings, x = {"name": "own", "_target_": f"{__name__}.{target}"}, torch.ones(1, 3, 2, 2)
    full, reduced = (load_prior(settings, CPU, precision) for precision in ("fp32", "bf16"))
    torch.testing.assert_close(full(x, 0.1), x + 2**-12, rtol=0, atol=0)
    torch.testing.assert_close(reduced(x, 0.1), x, rtol=0, atol=0)
    assert get_weights_hash(reduced) == get_weights_hash(full)
    assert getattr(reduced, "upright", None) == getattr(full, "upright", None)
    monkeypatch.setattr(torch, "compile", lambda function, **options: lambda *inputs: -function(*inputs))
    torch.testing.assert_close(load_prior(settings, CPU, "bf16", compiled=True)(x, 0.1), -x)


def test_auto_precision_is_fp32_for_a_user_prior(photos, tmp_path, source_directory, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    assert manifest(run(photos, tmp_path / "out", *FUNCTION_PRIOR, "device=cpu"))["precision"] == "fp32"
