"""The bundled weights: noise range, size, and the cost of denoising."""

import pytest
import torch
from helpers import make_job, make_problem, photographs, run_solver

from acdc_exp.priors.checkpoint import COMPACT_WEIGHTS, load_trained
from acdc_exp.runs.dry_run import count_calls


@pytest.mark.parametrize("sigma", [0.01, 0.03, 0.3, 3, 20, 80, 160])
def test_prior_beats_the_best_scaling_at_every_sigma(sigma):
    ground_truth = photographs(96, 96).repeat(4 if sigma > 50 else 1, 1, 1, 1)  # little is left to gain there
    noisy = ground_truth + sigma * torch.randn_like(ground_truth)
    scaled = noisy * (noisy * ground_truth).sum() / noisy.square().sum()
    assert (load_trained()(noisy, sigma) - ground_truth).square().mean() < (scaled - ground_truth).square().mean()


def test_weights_are_small():
    assert COMPACT_WEIGHTS.stat().st_size <= 6_100_000


@pytest.mark.parametrize(
    "noise", ["task.photons=null", "task.photons=30", "task.correlation=1", "task.jpeg_quality=20"]
)
def test_default_denoising_is_one_call(noise):
    job = make_job("task=denoise", noise)
    assert count_calls(job) == run_solver(job, make_problem(job, photographs()), load_trained()).cost["nfe"] == 1
