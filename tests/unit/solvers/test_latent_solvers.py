import math
from functools import partial
from itertools import pairwise

import pytest
import torch
from helpers import gaussian_prior
from prior_helpers import EncodedGenerator, OrthogonalAutoencoder

from acdc_exp.core.errors import NotApplicable
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import apply_gaussian_filter
from acdc_exp.engine.run import run
from acdc_exp.likelihoods import WhiteGaussian
from acdc_exp.operators import Downsampling, Inpainting
from acdc_exp.priors.base import FunctionPrior
from acdc_exp.priors.latent import LatentPrior
from acdc_exp.solvers.base import Problem
from acdc_exp.solvers.daps import daps
from acdc_exp.solvers.ddpm import SIGMAS
from acdc_exp.solvers.latent_daps import latent_daps
from acdc_exp.solvers.psld import psld

SHAPE = (2, 3, 8, 8)
PSLD = partial(psld, steps=5, omega=20, gamma=8, eta=0.6)
LATENT_DAPS = partial(
    latent_daps,
    steps=4,
    ode_steps=2,
    mcmc_steps=3,
    rate=1e-4,
    final_rate_ratio=0.1,
    momentum=0.8,
    tau=0.02,
    max_gradient=None,
    sigma_start=5,
    sigma_end=0.1,
)


def denoise_smoothly(x, sigma):
    """Nonlinear and not rotation-invariant, so that the autoencoder's basis matters."""
    return x.lerp(apply_gaussian_filter(x, 1).tanh(), sigma**2 / (0.05 + sigma**2))


def build_problem(task="inpainting"):
    operator = Inpainting((torch.rand(1, 1, 8, 8) > 0.5).float()) if task == "inpainting" else Downsampling(SHAPE, 2)
    return Problem(operator(torch.rand(SHAPE) - 0.5), operator, WhiteGaussian(0.05), SHAPE)


def run_in_orthogonal_latents(solver, problem):
    autoencoder = OrthogonalAutoencoder()
    prior = LatentPrior(autoencoder.convert_denoiser(denoise_smoothly), autoencoder)
    return run(solver, problem, prior, EncodedGenerator([0, 1], autoencoder))


@pytest.mark.parametrize("task", ["inpainting", "sr"])
def test_latent_daps_equals_daps_under_an_orthogonal_autoencoder(task):
    """The two files differ in their conventions for τ, the last σ and the step's decay."""
    problem, sigma_end = build_problem(task), (0.25 * 5 ** (1 / 7) + 0.75 * 0.1 ** (1 / 7)) ** 7
    settings = {"steps": 4, "ode_steps": 1, "rate": 1e-4, "sigma_start": 5}
    pixel_solver = partial(daps, langevin_steps=3, tau=0.02 / 2**0.5, sigma_end=sigma_end, **settings)
    expected = run(pixel_solver, problem, denoise_smoothly, BatchGenerator([0, 1])).image
    solver = partial(LATENT_DAPS, momentum=0, final_rate_ratio=1 - 0.99 * 5 / 4, **settings)
    torch.testing.assert_close(run_in_orthogonal_latents(solver, problem).image, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("task", ["inpainting", "sr"])
@pytest.mark.parametrize(("solver", "nfe", "backward"), [(PSLD, 3 * 5 + 2, 3 * 5), (LATENT_DAPS, 4 * 5 + 2, 4 * 3)])
def test_latent_solver_is_invariant_to_an_orthogonal_autoencoder(task, solver, nfe, backward):
    problem = build_problem(task)
    expected = run(solver, problem, denoise_smoothly, BatchGenerator([0, 1])).image
    result = run_in_orthogonal_latents(solver, problem)
    torch.testing.assert_close(result.image, expected, atol=1e-4, rtol=0)
    assert (result.cost["nfe"], result.cost["backward"]) == (nfe, backward)


def test_psld_equals_pixel_space_dps_with_ddim_steps():
    """For a mask, the gluing error is the measurement error, so PSLD is DPS with the step ω + γ."""
    problem, noise = build_problem(), BatchGenerator([0, 1])
    alphas = [1 / (1 + SIGMAS[timestep] ** 2) for timestep in (801, 601, 401, 201, 1, 0)]
    x = noise.like(problem.zeros())
    for alpha, next_alpha in pairwise(alphas):
        x0 = denoise_smoothly(x.requires_grad_() / alpha**0.5, math.sqrt(1 / alpha - 1))
        (gradient,) = torch.autograd.grad((problem.y - problem.operator(x0)).flatten(1).norm(dim=1).sum(), x)
        epsilon = (x - alpha**0.5 * x0) / (1 - alpha) ** 0.5
        std = 0.6 * math.sqrt((1 - next_alpha) / (1 - alpha) * (1 - alpha / next_alpha))
        x = next_alpha**0.5 * x0 + math.sqrt(1 - next_alpha - std**2) * epsilon + std * noise.like(x)
        x = (x - (20 + 8) * 8 / 256 * gradient).detach()
    torch.testing.assert_close(run_in_orthogonal_latents(PSLD, problem).image, x, atol=1e-4, rtol=0)


def test_latent_daps_samples_its_gaussian_target():
    """With y = x + n and one σ, the energy is quadratic, so the chain's mean and variance are known."""
    shape, sigma, tau = (1, 3, 64, 64), 0.2, 0.2
    problem = Problem(torch.ones(shape), Inpainting(torch.ones(shape)), WhiteGaussian(0.05), shape)
    solver = partial(
        LATENT_DAPS, steps=1, ode_steps=1, mcmc_steps=150, rate=2e-4, momentum=0.9, tau=tau, sigma_start=sigma
    )
    image, precision = (
        run(solver, problem, lambda x, sigma: 0 * x, BatchGenerator([0])).image,
        2 / tau**2 + 1 / sigma**2,
    )
    assert image.mean().item() == pytest.approx(2 / tau**2 / precision, abs=0.005)
    assert image.var().item() == pytest.approx(1 / precision, rel=0.1)


@pytest.mark.parametrize("solver", [PSLD, LATENT_DAPS])
def test_latent_solver_rejects_a_pixel_space_prior(solver):
    with pytest.raises(NotApplicable, match=r"needs a latent prior.*baseline=acdc"):
        run(solver, build_problem(), FunctionPrior(gaussian_prior()), BatchGenerator([0, 1]))
