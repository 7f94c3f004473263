import pytest
import torch

from acdc_exp.core.errors import UserError
from acdc_exp.priors.mixture import Mixture
from acdc_exp.theory.posterior import MixturePosterior

PRIOR = Mixture("gaussian", [1, 3], [-0.5, 0.4], 0.2)


@pytest.mark.parametrize("matrix", [[[1, 0.0]], [[0.6, 0.4]], [[0.7, 0.3], [0.4, 0.6]]])
def test_posterior_moments_and_samples_match_quadrature(matrix):
    matrix, axis = torch.tensor(matrix).double(), torch.linspace(-2, 2, 201).double()
    y, points = 0.3 * torch.randn(2, len(matrix)), torch.cartesian_prod(axis, axis)
    log_likelihood = -(y[:, None] - points @ matrix.T).square().sum(-1) / (2 * 0.1**2)
    weights = (log_likelihood - PRIOR.energy(points[:, None, None], 0).flatten()).softmax(-1)
    posterior = MixturePosterior(PRIOR, matrix, y, 0.1)
    torch.testing.assert_close(posterior.mean, weights @ points, atol=1e-6, rtol=0)
    torch.testing.assert_close(posterior.variance, weights @ points**2 - (weights @ points) ** 2, atol=1e-6, rtol=0)
    samples = posterior.sample(20_000, torch.Generator().manual_seed(0))
    torch.testing.assert_close(samples.mean(0), posterior.mean, atol=0.01, rtol=0)
    torch.testing.assert_close(samples.prod(-1).mean(0), weights @ points.prod(-1), atol=0.005, rtol=0)


def test_compute_errors_recovers_known_shift_and_scale(monkeypatch):
    """The Wasserstein distance from N(0, 1) to N(0, 2²) is 1, and to a point mass at 0 also."""
    monkeypatch.setattr("acdc_exp.theory.posterior.PROJECTION_COUNT", 16)
    posterior = MixturePosterior(Mixture("gaussian", [1], [0], 0.3), torch.zeros(1, 4), torch.zeros(1, 1), 0.1)
    samples = 0.3 * torch.randn(256, 1, 4)
    assert posterior.compute_errors(samples + 0.6)["mean_error"] == pytest.approx(2, abs=0.1)
    errors = posterior.compute_errors(2 * samples)
    assert (errors["variance_ratio"], errors["variance_error"], errors["wasserstein"]) == pytest.approx((4, 3, 1), 0.15)
    expected = {"mean_error": 0, "variance_ratio": 0, "variance_error": 1, "wasserstein": 1}
    assert posterior.compute_errors(0 * samples) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("prior", "pixel_count", "noise_std", "message"),
    [(PRIOR, 17, 0.1, r"2\^17"), (PRIOR, 2, 0, "noise_std"), (Mixture("laplace", [1], [0], 1), 2, 0.1, "family")],
)
def test_posterior_rejects_cases_without_closed_form(prior, pixel_count, noise_std, message):
    with pytest.raises(UserError, match=message):
        MixturePosterior(prior, torch.eye(pixel_count), torch.zeros(1, pixel_count), noise_std)
