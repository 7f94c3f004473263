import numpy as np
import pytest
import torch
from helpers import LINEAR_TASKS, dense_matrix, make_job, make_problem, photographs, run, table

import acdc_exp
from acdc_exp.core.random import BatchGenerator
from acdc_exp.likelihoods import ColouredGaussian, EstimatedNoise, PoissonGaussian
from acdc_exp.metrics import psnr

KINDS = {"coloured": ["task.correlation=0.6"], "photons": ["task.photons=40"]}
KINDS["both"] = KINDS["coloured"] + KINDS["photons"]


def covariance(problem):
    """From the definition: noise = gain · (filter ∗ white), in units of the level."""
    noise, y = problem.likelihood, problem.y
    root, gain = dense_matrix(noise.filter(y, 1), y.shape[1:]), noise.gain(y)
    root = root if gain is None else gain.flatten().double()[:, None] * root
    return root @ root.T


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("task", LINEAR_TASKS)
def test_the_x_update_against_a_dense_solve(task, kind):
    problem = make_problem(make_job(f"task={task}", *KINDS[kind]), photographs(8, 12)[:1])
    matrix, v = dense_matrix(problem.operator, problem.shape[1:]), 0.3 * torch.randn(problem.shape)
    weighted = matrix.T @ covariance(problem).inverse()
    normal = weighted @ matrix + 0.2 * torch.eye(v.numel())
    expected = torch.linalg.solve(normal, weighted @ problem.y.flatten().double() + 0.2 * v.flatten())
    found = problem.prox(v, 0.2, problem.prox(v, 0.2))
    assert (found.flatten() - expected).norm() < 0.02 * (v.flatten() - expected).norm()


def test_coloured_noise_has_its_level_and_its_correlation():
    noise = ColouredGaussian(0.1, 1.5).sample(torch.zeros(1, 3, 256, 256), BatchGenerator([0]))
    assert noise.std().item() == pytest.approx(0.1, rel=0.03)
    assert (noise * noise.roll(2, 3)).mean().item() / 0.01 == pytest.approx(np.exp(-4 / (4 * 1.5**2)), abs=0.04)


@pytest.mark.parametrize("light", [0.05, 0.5, 1])
def test_photon_noise_has_poissons_variance(light):
    clean, noise = torch.full((1, 1, 200, 200), 2.0 * light - 1), PoissonGaussian(0.02, photons=50)
    y, variance = noise.sample(clean, BatchGenerator([0])), 4 * light / 50 + 0.02**2
    assert (y - clean).mean().abs() < 0.005 and y.var().item() == pytest.approx(variance, rel=0.04)
    assert (noise.gain(y).square().mean() * noise.variance).item() == pytest.approx(variance, rel=0.06)


@pytest.mark.parametrize("task", ["denoise", "gaussian_blur"])
def test_coloured_likelihood_beats_white(task):
    truth = photographs(64, 64)
    problem = make_problem(make_job(f"task={task}", "task.correlation=1", "task.noise_std=0.08"), truth)
    told, white = (acdc_exp.restore(problem.y, problem.operator, noise) for noise in (problem.likelihood, 0.08))
    assert psnr(told, truth).mean() > psnr(white, truth).mean() + 0.5


@pytest.mark.parametrize("baseline", ["acdc", "dpir", "ddrm", "dps"])
def test_methods_are_compared_under_photon_noise(photos, tmp_path, baseline):
    budget = ["budget=0.02"] * (baseline == "dps")
    out = run(photos, tmp_path, "task=gaussian_blur", "task.photons=30", f"baseline={baseline}", *budget)
    assert [row["status"] for row in table(out / "metrics.csv")] == ["ok"] * 3


def test_measured_noise_is_drawn_with_its_colour_and_its_gain():
    spectrum = torch.tensor([3, 2, 1.5, 1, 0.5, 0.3]).expand(2, -1)
    noise = EstimatedNoise(0.05, spectrum, torch.zeros(7), torch.linspace(-0.7, 0.7, 4).expand(4, -1))
    clean = torch.zeros(1, 1, 256, 256)
    drawn = noise.sample(clean, BatchGenerator([0]))
    assert drawn[..., -32:].std() / drawn[..., :32].std() == pytest.approx(np.exp(1.4 * 7 / 8), rel=0.1)
    assert 2 * noise.misfit(drawn, clean) / noise.variance / drawn.numel() == pytest.approx(1, rel=0.03)
