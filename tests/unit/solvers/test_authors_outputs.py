"""Solvers against the outputs of their authors' code, with the same prior, measurement and noise.

`authors_outputs.json` holds the final images of NVlabs/RED-diff 66482f2 (`PGDM`), wyhuai/DDNM 00b58ea,
sjames40/SITCOM 445738a, zihuiwu/PnP-DM-public 9ae885c and annegnx/PnP-Flow ee5b159 on `make_reference_problem`,
with `denoise_coupled` as the network and the draws of `BatchGenerator([0])`. PnP-DM's linear likelihood step draws
once where ours draws twice, so it was given the standard normal combination of both.
"""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import torch
from solver_helpers import REFERENCE_GAINS, denoise_coupled, make_reference_problem

from acdc_exp.core.random import BatchGenerator
from acdc_exp.denoisers.ode import get_karras_sigmas
from acdc_exp.engine.run import run
from acdc_exp.solvers.ddnm import ddnm
from acdc_exp.solvers.pigdm import pigdm
from acdc_exp.solvers.pnp_flow import pnp_flow
from acdc_exp.solvers.pnpdm import pnpdm
from acdc_exp.solvers.sitcom import sitcom

EXPECTED = json.loads(Path(__file__).with_name("authors_outputs.json").read_text())


def assert_matches(key, solver, problem, tolerance=2e-5):
    result = run(solver, problem, denoise_coupled, BatchGenerator([0]))
    assert result.image.flatten().tolist() == pytest.approx(EXPECTED[key], abs=tolerance)
    return result


@pytest.mark.parametrize("eta", [1.0, 0.4])
def test_pigdm_matches_authors_code(eta, monkeypatch):
    """That code has the noiseless form only, and starts from A†y."""
    monkeypatch.setattr("acdc_exp.likelihoods.base.MIN_NOISE_STD", 1e-7)
    problem = make_reference_problem(0)
    problem = replace(problem, guess=(problem.y / REFERENCE_GAINS).nan_to_num())
    assert_matches(f"pigdm eta={eta}", partial(pigdm, steps=20, eta=eta, weight=1), problem)


@pytest.mark.parametrize(("noise_std", "length", "repeats"), [(0, 1, 1), (0.05, 1, 1), (0.05, 3, 2)])
def test_ddnm_matches_authors_code(noise_std, length, repeats):
    solver = partial(ddnm, steps=20, eta=0.85, cutoff=0, travel_length=length, travel_repeats=repeats)
    assert_matches(f"ddnm noise_std={noise_std} travel={length},{repeats}", solver, make_reference_problem(noise_std))


@pytest.mark.parametrize(("adam_steps", "expected_nfe"), [(4, 40), (30, 285)])
def test_sitcom_matches_authors_code(adam_steps, expected_nfe):
    solver = partial(sitcom, steps=10, adam_steps=adam_steps, rate=0.02, early_stopping=True)
    result = assert_matches(f"sitcom adam_steps={adam_steps}", solver, make_reference_problem(0.05, is_linear=False))
    assert result.cost["nfe"] == expected_nfe


@pytest.mark.parametrize("is_linear", [True, False])
def test_pnpdm_matches_authors_code(is_linear):
    """With ρ on their grid of σ, since they round it down for the prior step. Their last step is 2D − x, not D."""
    grid = torch.tensor(get_karras_sigmas(80, 0.002, 30), dtype=torch.float64) * (1 + 1e-7)
    schedule = {"steps": 4, "hold": 1, "rho_start": grid[14].item(), "rho_end": grid[22].item()}
    solver = partial(pnpdm, **schedule, sde_steps=30, sigma_end=0.002, langevin_steps=5, rate=1e-4)
    assert_matches(f"pnpdm linear={is_linear}", solver, make_reference_problem(0.05, is_linear), tolerance=2e-3)


def test_pnp_flow_matches_authors_code():
    assert_matches(
        "pnp_flow", partial(pnp_flow, steps=20, rate=1, alpha=0.3, noise_samples=2), make_reference_problem(0.05)
    )
