import base64
import io
import re
import shlex
import subprocess
import sys

import hydra
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import ROOT, TASKS, acdc, gaussian_prior, make_job, make_problem, photographs, restore, write_photographs
from PIL import Image

import acdc_exp
from acdc_exp.cli import MODES
from acdc_exp.config.compose import compose_config
from acdc_exp.estimation.range_check import check_scale
from acdc_exp.metrics import psnr
from acdc_exp.operators import Downsampling, GaussianBlur, Identity, Inpainting, LinearOperator
from acdc_exp.operators.adapters import convert_to_operator
from acdc_exp.solvers.base import State

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "method",
    [
        {},
        {"baseline": "diffpir", "budget": 0.1, "runs": 2, "seed": 3},
        {"baseline": "dpir", "preset": "tuned"},
        {"schedule": "quality", "budget": 0.25},
        {"baseline": "ddrm", "preset": "tuned"},
        {"schedule": "annealed", "denoiser": "acdc_ode", "budget": 0.2},
    ],
)
def test_the_command_line_and_both_python_entries_agree(tmp_path, method):
    small = np.array(Image.open(write_photographs(tmp_path, ["a.png"], (14, 10)) / "a.png"))
    words = [f"{key}={value}" for key, value in method.items()]
    out = restore(tmp_path / "a.png", tmp_path / "out", "task=sr", "task.factor=2", "task.noise_std=0.03", *words)
    saved = np.array(Image.open(out / "restored" / "a.png"))
    for image in (small, tmp_path / "a.png"):
        assert np.array_equal(acdc_exp.restore_image(image, "sr", factor=2, noise_std=0.03, **method), saved)
    y = torch.from_numpy(small).permute(2, 0, 1)[None] / 127.5 - 1
    tensor = acdc_exp.restore(y, Downsampling((1, 3, 20, 28), 2), 0.03, **method)
    assert np.abs(127.5 * (tensor[0].permute(1, 2, 0).numpy() + 1) - saved).max() < 0.6


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [("uint8", 0, 255), ("uint16", 0, 65535), ("float32", 0, 1), ("float64", -50, 650), ("int16", -1000, 2000)],
)
@pytest.mark.parametrize("channels", [0, 1, slice(1), slice(3)])
def test_an_array_comes_back_in_its_type_and_units(dtype, low, high, channels):
    clean = low + (high - low) * (0.5 + 0.35 * photographs(48, 56)[0].permute(1, 2, 0).numpy()[..., channels])
    noisy = (
        (clean + 0.04 * (high - low) * np.random.default_rng(0).standard_normal(clean.shape))
        .clip(low, high)
        .astype(dtype)
    )
    result = acdc_exp.restore_image(noisy, "denoise")
    assert (result.dtype, result.shape) == (noisy.dtype, noisy.shape)
    assert np.std(result - clean) < 0.9 * np.std(noisy - clean) and abs(np.mean(result - clean)) < 0.01 * (high - low)


def test_a_result_has_its_history_and_shows_itself(capsys):
    truth, seen = photographs(), []
    blur = GaussianBlur(truth.shape, 1, 9)
    result = acdc_exp.solve(
        blur(truth) + 0.05 * torch.randn_like(truth), blur, 0.05, callback=seen.append, progress=True
    )
    assert len(seen) == result.cost["nfe"] == len(result.history[2]["sigma"]) and torch.equal(
        seen[-1].estimate, result.image
    )
    assert result.residual == pytest.approx([0.05] * 3, rel=0.15) and result.operator is blur
    page = result._repr_html_()
    picture = Image.open(io.BytesIO(base64.b64decode(re.search('base64,(.*?)"', page)[1])))
    assert picture.size == (24, 24) and page.count("residual 0.0") == 3 and len(repr(result)) < 120


def test_terms_and_a_solvers_own_settings_take_effect():
    y = torch.zeros(1, 3, 8, 8)
    pulled = acdc_exp.restore(y, Identity(), 0.2, terms=[lambda x: 100 * (x - 0.5).square().sum().view(1, 1, 1, 1)])
    assert pulled.mean() > 0.4

    def constant(problem, prior, noise, *, level: float = 0):
        yield State(problem.zeros() + level, 1, {})

    assert acdc_exp.restore(y, Identity(), 0.1, baseline=constant, settings={"baseline.level": 0.25}).mean() == 0.25
    with pytest.warns(UserWarning, match="schedule, budget"):
        acdc_exp.restore(y, Identity(), 0.1, baseline=constant, schedule="paper", budget=2)


@pytest.mark.parametrize(
    ("function", "is_linear"),
    [
        (lambda x: F.avg_pool2d(x, 2), True),
        (lambda x: torch.fft.fft2(x, norm="ortho")[..., ::2], True),
        (lambda x: x.clamp(-1, 1), False),
        (lambda x: x + 0.01, False),
        (lambda x: x + 1e-3 * x**3, False),
        (torch.abs, False),
    ],
)
def test_linear_function_is_detected(function, is_linear):
    x = torch.randn(2, 1, 6, 8)
    operator = convert_to_operator(function, x)
    assert isinstance(operator, LinearOperator) == is_linear
    for y in torch.randn(2, *operator(x).shape) if is_linear else ():
        assert (operator(x) * y).sum().item() == pytest.approx((x * operator.adjoint(y)).sum().item(), abs=1e-4)


def test_a_foreign_error_keeps_its_cause():
    class LinearPhysics:
        A = A_adjoint = staticmethod(lambda x: x @ torch.ones(5, 5))

    with pytest.raises(acdc_exp.UserError, match="RuntimeError") as caught:
        acdc_exp.restore(torch.zeros(1, 3, 8, 8), LinearPhysics(), 0.1)
    assert isinstance(caught.value.__cause__, RuntimeError)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("noise_std", [0, 2])
def test_the_scale_is_checked_against_what_the_operator_can_give(task, noise_std):
    problem = make_problem(make_job(f"task={task}", f"task.noise_std={noise_std}"), photographs())
    check_scale(problem.y, problem.operator, problem.zeros(), noise_std)
    with pytest.raises(acdc_exp.UserError, match="far beyond"):
        check_scale(127.5 * (problem.y + 1), problem.operator, problem.zeros(), noise_std)


def test_the_api_works_inside_another_hydra_application(tmp_path):
    (tmp_path / "theirs.yaml").write_text("answer: 42")
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        assert compose_config(["seed=987"])["seed"] == 987
        assert hydra.compose("theirs").answer == 42


def test_a_function_restores_about_as_well_as_our_operator():
    truth = photographs(32, 32)
    operator = Downsampling(truth.shape, 2)
    y = operator(truth) + 0.05 * torch.randn(3, 3, 16, 16)
    ours = acdc_exp.restore(y, operator, 0.05)
    theirs = acdc_exp.restore(y, lambda x: operator(x), 0.05, shape=truth.shape)
    assert psnr(ours, truth).mean() > psnr(F.interpolate(y, scale_factor=2, mode="bicubic"), truth).mean() + 1
    assert psnr(theirs, truth).mean() > psnr(ours, truth).mean() - 0.7
    assert psnr(acdc_exp.restore(y[2:], operator, 0.05), ours[2:]) > 45


def test_a_linear_physics_is_used_through_its_adjoint():
    truth = photographs(24, 24)
    blur = GaussianBlur(truth.shape, 1, 9)

    class LinearPhysics:
        A, A_adjoint = staticmethod(blur.forward), staticmethod(blur.adjoint)

    y = blur(truth) + 0.05 * torch.randn_like(truth)
    assert (
        psnr(acdc_exp.restore(y, LinearPhysics(), 0.05, task="gaussian_blur"), acdc_exp.restore(y, blur, 0.05)).min()
        > 33
    )


def test_masks_choose_their_schedule():
    scattered, box = torch.rand(64, 64) > 0.7, torch.ones(1, 1, 64, 64)
    box[..., 20:40, 20:40] = 0
    assert (Inpainting(scattered).task, Inpainting(box).task) == ("inpaint_random", "inpaint_box")


def test_any_function_is_a_prior():
    y = torch.randn(1, 5, 4, 4) / 10
    result = acdc_exp.restore(y, lambda x: x, 0.1, prior=gaussian_prior(0.1), task="denoise", denoiser="tweedie")
    torch.testing.assert_close(result, y / 2, atol=0.02, rtol=0)


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        (torch.zeros(3, 8, 8), {}, "B, C, H, W"),
        (torch.zeros(1, 3, 8, 8, dtype=torch.uint8), {}, "floating-point"),
        (torch.zeros(1, 3, 8, 8), {"noise_std": -1}, "noise_std"),
        (torch.zeros(1, 3, 8, 8), {"shape": (1, 3, 4, 4)}, "maps"),
        (torch.zeros(1, 3, 8, 8), {"schedule": "slow"}, "choose from"),
        (torch.zeros(1, 3, 8, 8), {"settings": {"schedule.rhoo": 1}}, "not a setting"),
        (torch.zeros(1, 3, 8, 8), {"settings": {"schedule.rho": 1}, "baseline": lambda *_: []}, "not a setting"),
        (torch.zeros(1, 3, 8, 8), {"settings": {"task.std": 1}}, "not a setting"),
        (torch.zeros(1, 3, 8, 8), {"task": "deblur"}, "choose from"),
        (torch.zeros(1, 3, 8, 8), {"budgte": 2}, "not an argument"),
        (255 * torch.rand(1, 3, 8, 8), {"noise_std": 25}, r"y / 127\.5 - 1"),
    ],
)
def test_invalid_arguments_are_named(y, options, cause):
    with pytest.raises(acdc_exp.UserError, match=cause):
        acdc_exp.restore(y, lambda x: x, **options)


def test_python_examples_run_without_wandb(tmp_path):
    code = "\n".join(block for page in PAGES for block in code_blocks(page, "python"))
    assert "acdc_exp.restore" in code
    check = "\nimport sys\nassert 'wandb' not in sys.modules"
    result = subprocess.run([sys.executable, "-c", code + check], capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stderr


def test_the_guides_plugins_run_from_the_command_line(tmp_path):
    page = ROOT / "docs" / "extending.md"
    (tmp_path / "mine.py").write_text(code_blocks(page, "python")[0])
    for block in code_blocks(page, "yaml"):
        (file := tmp_path / block.splitlines()[0].removeprefix("# ")).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(block)
    words = shlex.split(code_blocks(page, "sh")[0].partition("acdc ")[2])
    result = acdc(*words, "out=run", "wandb.mode=disabled", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert np.array(Image.open(tmp_path / "run" / "restored" / "astronaut.png")).std() > 30


def test_commands_in_the_docs_are_valid():
    lines = [
        line for page in PAGES for block in code_blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()
    ]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if re.match(r"(\.venv/bin/)?acdc [^-$]", line)]
    assert len(commands) > 10
    for words in commands:
        assert compose_config(words)["mode"] in MODES
