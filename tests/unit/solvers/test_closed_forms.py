"""The parts of solvers that their authors' code does not cover, against dense linear algebra."""

import math
from functools import partial

import pytest
import torch
from helpers import dense_matrix, gaussian_prior
from solver_helpers import OnesGenerator

from acdc_exp.core.random import BatchGenerator
from acdc_exp.engine.run import run
from acdc_exp.likelihoods import WhiteGaussian
from acdc_exp.operators import Downsampling, Identity
from acdc_exp.solvers.base import Problem
from acdc_exp.solvers.ddnm import ddnm
from acdc_exp.solvers.ddpm import SIGMAS
from acdc_exp.solvers.ddrm import ddrm
from acdc_exp.solvers.pigdm import pigdm
from acdc_exp.solvers.sitcom import sitcom

SHAPE = (1, 1, 4, 6)
PRIOR = gaussian_prior(0.3)


def make_downsampling_problem():
    return Problem(0.2 * torch.randn(1, 1, 2, 3), Downsampling(SHAPE, 2), WhiteGaussian(0.05), SHAPE)


def test_pigdm_noisy_guidance_matches_dense_formula():
    problem = make_downsampling_problem()
    matrix, y = dense_matrix(problem.operator, SHAPE[1:]), problem.y.flatten().double()
    sigmas = [*SIGMAS[900::-100], 0]
    x = problem.first_guess().flatten().double() + sigmas[0]
    for k, sigma in enumerate(sigmas[:-1]):
        jacobian, r_squared = 0.09 / (0.09 + sigma**2), sigma**2 / (1 + sigma**2)
        x0, covariance = jacobian * x, matrix @ matrix.T + 0.05**2 / r_squared * torch.eye(6)
        guidance = jacobian * matrix.T @ torch.linalg.solve(covariance, y - matrix @ x0)
        x = x0 + sigmas[k + 1] / sigma * (x - x0) + 0.7 * guidance
    result = run(partial(pigdm, steps=10, eta=0, weight=0.7), problem, PRIOR, OnesGenerator())
    torch.testing.assert_close(result.image.flatten(), x.float(), atol=1e-5, rtol=0)
    assert (result.cost["nfe"], result.cost["backward"]) == (10, 10)


def test_ddnm_with_noise_equals_ddrm_with_unit_eta_b():
    """They differ in the initial x only, which the steps forget."""
    problem, settings = make_downsampling_problem(), {"steps": 50, "eta": 0.85, "cutoff": 0}
    solvers = partial(ddnm, travel_length=1, travel_repeats=1, **settings), partial(ddrm, eta_b=1, **settings)
    torch.testing.assert_close(*(run(solver, problem, PRIOR, BatchGenerator([0])).image for solver in solvers))


def test_sitcom_stops_each_image_at_the_noise_level():
    y = torch.tensor([0.1, 0.8]).view(2, 1, 1, 1).expand(2, 1, 4, 4)
    solver = partial(sitcom, steps=10, adam_steps=60, rate=0.02, early_stopping=True)
    both, first = (
        run(
            solver,
            Problem(y[:count], Identity(), WhiteGaussian(0.05), (count, 1, 4, 4)),
            PRIOR,
            BatchGenerator(range(count)),
        )
        for count in (2, 1)
    )
    torch.testing.assert_close(both.image[:1], first.image)
    assert first.cost["nfe"] < both.cost["nfe"] < 600
    assert math.sqrt((both.image - y).square().mean()) == pytest.approx(0.04, abs=0.011)
