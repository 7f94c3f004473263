"""The schedule network, and the conditioning of a prior on the solver."""

from dataclasses import replace

import pytest
import scipy.ndimage
import torch
from helpers import KERNEL, dense_matrix, gaussian_prior, make_job, photographs

import acdc_exp
from acdc_exp.config.compose import load_default_settings
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import split_complex
from acdc_exp.likelihoods import WhiteGaussian
from acdc_exp.metrics import psnr
from acdc_exp.operators import Identity, Inpainting
from acdc_exp.operators.circular import CircularConvolution
from acdc_exp.priors.condition import Condition
from acdc_exp.priors.edm import CompactPrior
from acdc_exp.priors.schedule_network import STEP_FEATURE_COUNT
from acdc_exp.solvers.base import Problem
from acdc_exp.solvers.problem_features import compute_problem_features
from acdc_exp.training.problems import PROBLEM_DISTRIBUTIONS, sample_problem


def test_circular_convolution_matches_scipy_and_a_dense_solve():
    x, y, kernel = torch.randn(1, 1, 6, 7), torch.randn(1, 1, 6, 7), KERNEL[:, :3]
    operator = CircularConvolution(x.shape, torch.from_numpy(kernel))
    torch.testing.assert_close(
        operator(x)[0, 0], torch.from_numpy(scipy.ndimage.convolve(x[0, 0], kernel, mode="wrap"))
    )
    matrix = dense_matrix(operator, (1, 6, 7)).float()
    expected = torch.linalg.solve(matrix.T @ matrix + 0.1 * torch.eye(42), matrix.T @ y.flatten() + 0.1 * x.flatten())
    torch.testing.assert_close(operator.prox(x, y, 0.1).flatten(), expected)


def test_problem_features_do_not_depend_on_the_units_of_y():
    ground_truth, mask = photographs(), torch.rand(24, 24) > 0.5
    plain, scaled = (
        Problem(gain * mask * ground_truth, Inpainting(gain * mask), WhiteGaussian(0.05 * gain), ground_truth.shape)
        for gain in (1, 7)
    )
    torch.testing.assert_close(
        compute_problem_features(plain, ground_truth),
        compute_problem_features(scaled, ground_truth),
        atol=1e-3,
        rtol=1e-3,
    )
    assert not torch.allclose(
        compute_problem_features(plain, ground_truth)[0],
        compute_problem_features(replace(plain, likelihood=WhiteGaussian(0.2)), ground_truth)[0],
    )


def test_learned_schedule_beats_dpir_on_a_custom_bayer_mask():
    ground_truth, (rows, columns) = photographs(64, 64), torch.meshgrid(*2 * [torch.arange(64)], indexing="ij")
    mask = (rows % 2 + columns % 2 == torch.arange(3)[:, None, None]).float()
    y = mask * (ground_truth + 0.02 * torch.randn_like(ground_truth))
    ours, dpir = (acdc_exp.restore(y, lambda x: mask * x, 0.02, baseline=name) for name in ("acdc", "dpir"))
    assert psnr(ours, ground_truth).mean() > psnr(dpir, ground_truth).mean()


def test_self_ensemble_symmetrises_an_asymmetric_prior():
    y = torch.zeros(1, 1, 8, 8)

    def denoise_asymmetrically(x, sigma):
        return gaussian_prior()(x, sigma) + 0.1 * torch.linspace(-1, 1, x.shape[3])

    one, eight = (
        acdc_exp.restore(y, Identity(), 0.1, prior=denoise_asymmetrically, schedule=name)
        for name in ("fast", "quality")
    )
    assert (eight - eight.flip(3)).abs().max() < 1e-4 < 0.01 < (one - one.flip(3)).abs().max()


def build_conditioned_prior(channels=3):
    """A small network whose output depends on the solver's features."""
    prior = CompactPrior(channels, [8, 8], [1, 1], solver_features=True).eval().requires_grad_(False)
    for weight in prior.network.parameters():
        weight.normal_(std=0.1)
    return prior


@pytest.mark.parametrize("prior_channels, image_channels", [(3, 3), (3, 1), (3, 2), (1, 1), (1, 3)])
def test_untrained_conditions_change_nothing(prior_channels, image_channels):
    prior = build_conditioned_prior(prior_channels).with_conditions([]).with_conditions(["solver_features", "jpeg"])
    x, sigma = photographs(20, 22)[:, :image_channels], torch.tensor([0.002, 0.1, 2]).view(3, 1, 1, 1)
    condition = Condition(solver_features=torch.randn(3, STEP_FEATURE_COUNT), is_jpeg=True)
    torch.testing.assert_close(prior.denoise_conditioned(x, sigma, condition), prior(x, sigma))


@pytest.mark.parametrize(
    "method, count",
    [
        ({}, 12),
        ({"baseline": "hqs", "schedule": "fast"}, 12),
        ({"settings": {"schedule.hold": 2}}, 12),
        ({"denoiser": "acdc_ode"}, 0),
        ({"schedule": "annealed"}, 0),
        ({"baseline": "dpir"}, 0),
    ],
)
def test_solver_conditions_only_calls_at_a_predicted_sigma(monkeypatch, method, count):
    conditions, denoise = [], CompactPrior.denoise_conditioned
    monkeypatch.setattr(CompactPrior, "denoise_conditioned", lambda *args: conditions.append(args[3]) or denoise(*args))
    operator = Inpainting((torch.rand(1, 1, 16, 16) > 0.5).float())
    acdc_exp.restore(
        operator(photographs(16, 16)), lambda x: operator(x), 0.05, prior=build_conditioned_prior(), **method
    )
    assert len({tuple(condition.solver_features[0].tolist()) for condition in conditions}) == len(conditions) == count


def test_solver_conditioning_is_independent_across_a_batch():
    prior, x = build_conditioned_prior(), photographs(16, 16)
    masks = (torch.rand(3, 1, 16, 16) > torch.tensor([0.1, 0.5, 0.9]).view(3, 1, 1, 1)).float()
    together = acdc_exp.restore(masks * x, Inpainting(masks), 0.05, prior=prior)
    alone = acdc_exp.restore((masks * x)[2:], Inpainting(masks[2:]), 0.05, prior=prior)
    torch.testing.assert_close(together[2:], alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("prior", "calls"), [("compact", 6), ("cifar10", 4)])
def test_default_step_count_depends_on_the_prior_only_for_acdc(prior, calls):
    def get_step_count(baseline):
        return make_job("task=sr", f"prior={prior}", f"baseline={baseline}").groups["schedule"]["anneal"]

    assert get_step_count("acdc") == calls
    assert get_step_count("hqs") == load_default_settings("schedule", "annealed", "sr")["anneal"]


@pytest.mark.parametrize("name", PROBLEM_DISTRIBUTIONS)
def test_default_method_beats_the_first_guess_and_no_prior_on_every_training_problem(name):
    distribution = PROBLEM_DISTRIBUTIONS[name]._replace(
        mismatch_probability=0, noiseless_probability=0, median_noise_std=0.02
    )
    ground_truth = distribution.make_ground_truth(photographs(48, 48)[:2], BatchGenerator([4]).rngs[0])
    problem = sample_problem(distribution, ground_truth, BatchGenerator([3]).rngs[0])

    def compute_psnr(**method):
        image = acdc_exp.restore(problem.y, problem.operator, problem.likelihood, shape=problem.shape, **method)
        return psnr(split_complex(image) if image.is_complex() else image, ground_truth).mean()

    reference = max(psnr(problem.first_guess(), ground_truth).mean(), compute_psnr(prior=lambda x, sigma: x))
    assert compute_psnr() > reference + 0.7
