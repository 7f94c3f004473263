import math
from functools import partial

import numpy as np
import pytest
import scipy.integrate
import torch

from acdc_exp.mmse.regulariser import from_energy, from_envelope, from_potential, invert, lower_envelope
from acdc_exp.priors.mixture import Mixture

GAUSSIAN, LAPLACE = (Mixture(family, [0.5, 0.5], [-2, 2], 1) for family in ("gaussian", "laplace"))
# Prior, σ, t; then ψ(t), f_Z(t), ψ⁻¹(t) and φ(t), confirmed by quadrature.
ORACLES = [
    (GAUSSIAN, 1, 0, 0, 2.2655121, 0, 2.2655121),
    (GAUSSIAN, 1, 0.5, 0.7121172, 2.2078976, 0.3418119, 2.2248949),
    (GAUSSIAN, 1, 1, 1.2615942, 2.0817313, 0.7407744, 2.1166679),
    (GAUSSIAN, 1, 3, 2.4950548, 2.2061836, 4.0013378, 2.4583243),
    (GAUSSIAN, 0.5, 1, 1.1686674, 2.0837042, 0.8180119, 0.5364553),
    (LAPLACE, 1, 0, 0, 2.2819274, 0, 2.2819274),
    (LAPLACE, 1, 0.5, 0.7014491, 2.2274202, 0.3480351, 2.2429062),
    (LAPLACE, 1, 1, 1.2510584, 2.1068318, 0.7511732, 2.1389638),
    (LAPLACE, 1, 3, 2.4897964, 2.2625637, 3.7892598, 2.4717263),
    (LAPLACE, 0.5, 1, 1.1686930, 2.1529678, 0.8396272, 0.5519030),
]


def make_points(*values):
    return torch.tensor(values, dtype=torch.float64).view(-1, 1, 1, 1)


@pytest.mark.parametrize(("prior", "sigma", "t", "denoised", "energy", "inverse", "regulariser"), ORACLES)
def test_regulariser_forms_match_quadrature(prior, sigma, t, denoised, energy, inverse, regulariser):
    x, f_z = make_points(t), partial(prior.energy, sigma=sigma)
    z, _ = invert(partial(prior.with_potential, sigma=sigma), x)
    forms = (
        from_energy(f_z, sigma, z, x),
        from_envelope(f_z, sigma, x),
        from_potential(z, x, prior.with_potential(z, sigma)[1]),
    )
    actual = [value.item() for value in (prior(x, sigma), f_z(x), z, *forms)]
    assert actual == pytest.approx([denoised, energy, inverse, *[regulariser] * 3], abs=1e-6)
    assert lower_envelope(z, x, forms[0]).item() == pytest.approx(sigma**2 * f_z(z).item())


@pytest.mark.parametrize("family", ["gaussian", "laplace"])
def test_mixture_matches_quadrature_and_its_samples(family):
    rng = np.random.default_rng(0)
    prior, sigma = Mixture(family, rng.uniform(1, 3, 3).tolist(), rng.normal(0, 2, 3).tolist(), 0.7), 0.6
    x = np.linspace(-25, 25, 50_001)
    density = (-prior.energy(make_points(*x), 0)).exp().flatten().numpy()
    for z in rng.normal(0, 3, 5):
        posterior = density * np.exp(-((z - x) ** 2) / (2 * sigma**2))
        assert prior(make_points(z), sigma).item() == pytest.approx((x * posterior).sum() / posterior.sum(), abs=1e-5)
    samples = prior.sample(200_000, torch.Generator().manual_seed(0))
    assert samples.square().mean().item() == pytest.approx(scipy.integrate.trapezoid(x**2 * density, x), rel=0.02)


def test_regulariser_of_gaussian_prior_is_quadratic():
    prior, x = Mixture("gaussian", [1], [0], 1.5), torch.randn(3, 2, 2, 2, dtype=torch.float64)
    z, residual = invert(partial(prior.with_potential, sigma=0.5), x)
    expected = (0.25 * x**2 / (2 * 2.25) + 0.125 * math.log(2 * math.pi * 2.5)).sum((1, 2, 3), keepdim=True)
    assert residual.max() < 1e-7
    assert torch.allclose(from_potential(z, x, prior.with_potential(z, 0.5)[1]), expected)
    assert torch.allclose(from_envelope(partial(prior.energy, sigma=0.5), 0.5, x), expected)
