import math
from dataclasses import replace

import pytest
import torch
from helpers import (
    CPU,
    LINEAR_TASKS,
    TASKS,
    dense_matrix,
    gaussian_prior,
    make_job,
    make_problem,
    photographs,
    run_solver,
    states,
)

from acdc_exp.config.build import build_solver
from acdc_exp.core.random import BatchGenerator
from acdc_exp.denoisers import AcDc, Corrections
from acdc_exp.denoisers.ode import solve_ode
from acdc_exp.metrics import psnr
from acdc_exp.operators import Operator
from acdc_exp.priors.checkpoint import load_trained
from acdc_exp.priors.wrappers import wrap_prior

# A constant level and penalty with the plain denoiser: textbook ADMM on a quadratic.
TEXTBOOK = ("schedule=paper", "denoiser=tweedie", "schedule.sigma_start=0.1", "schedule.anneal=200")


def schedule_of(*overrides):
    return build_solver(make_job(*overrides).groups, CPU).keywords["schedule"]


def posterior_mean(problem, prior_std):
    matrix = dense_matrix(problem.operator, problem.shape[1:])
    normal = matrix.T @ matrix + (problem.noise_std / prior_std) ** 2 * torch.eye(matrix.shape[1])
    return torch.linalg.solve(normal, matrix.T @ problem.y.flatten().double()).float().view(problem.shape)


@pytest.mark.parametrize("task", LINEAR_TASKS)
def test_reaches_the_gaussian_posterior_mean(task):
    job = make_job(f"task={task}", *TEXTBOOK, "schedule.rho=100", "schedule.x_update=fast")  # ρσ² = 1
    problem = make_problem(job, 0.2 * torch.randn(1, 1, 10, 12))
    result = run_solver(job, problem, gaussian_prior()).image
    torch.testing.assert_close(
        result, posterior_mean(problem, 0.3), atol=6e-3 if task == "motion_blur" else 2e-3, rtol=0
    )


def test_any_differentiable_operator_falls_back_on_adam():
    class Mixing(Operator):
        def forward(self, x):
            return x + 0.5 * x.roll(1, 3)

    job = make_job(*TEXTBOOK, "schedule.x_update=fast", "schedule.anneal=30", "schedule.adam.tolerance=1e-4")
    truth = 0.2 * torch.randn(1, 1, 6, 6)
    problem = replace(make_problem(job, truth), operator=Mixing(), y=Mixing()(truth))
    torch.testing.assert_close(
        run_solver(job, problem, gaussian_prior()).image, posterior_mean(problem, 0.3), atol=5e-3, rtol=0
    )


def test_paper_schedule_step_for_step():
    """Against the paper's equations, written out, under the same noise."""
    job = make_job("task=inpaint_random", "schedule=paper", "schedule.x_update=fast")
    problem, noise = make_problem(job, photographs(8, 8)), BatchGenerator(range(3))
    mask, y, rho = problem.operator.singular_values, problem.y, 500

    def prior(x, sigma):
        return torch.tanh(x / (1 + sigma))

    x, z, u = (0.01 * noise.like(y) for _ in range(3))
    for k in range(110):
        sigma = max(0.1, 10 - 9.9 * k / 100)
        x = (mask * y / 0.05**2 + rho * (z - u)) / (mask / 0.05**2 + rho)
        w = a = x + u + sigma * noise.like(y)
        eta = 5e-4 * sigma
        for _ in range(10):
            w = (
                w
                + eta * ((prior(w, sigma) - w) / sigma**2 + min(100 * sigma, 10) * (a - w))
                + math.sqrt(2 * eta) * noise.like(y)
            )
        z = prior(w, sigma).clamp(-1, 1)
        u = u + x - z
    torch.testing.assert_close(run_solver(job, problem, prior).image, z, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("overrides", "nfe"),
    [
        (["schedule=paper"], 1210),
        (["schedule=paper", "denoiser=acdc_ode"], 2200),
        (["schedule=official"], 3300),
        (["schedule=official", "denoiser=acdc_tweedie"], 2420),
        (["schedule=paper", "task=phase_retrieval"], 4510),
        (["schedule=paper", "denoiser=ac_only"], 110),
        (["schedule=paper", "schedule.dc_calls=0"], 110),
        (["schedule=paper", "schedule.dc_calls=3"], 440),
    ],
)
def test_nfe_matches_the_schedule(overrides, nfe):
    job = make_job(*overrides, "schedule.x_update=fast")
    assert run_solver(job, make_problem(job, photographs(6, 6)), gaussian_prior()).cost["nfe"] == nfe


@pytest.mark.parametrize("name", ["paper", "official"])
@pytest.mark.parametrize(
    ("task", "rho", "rate", "steps", "long"),
    [
        ("sr", 100, 0.03, 1000, False),
        ("gaussian_blur", 100, 0.05, 1000, False),
        ("motion_blur", 100, 0.1, 1000, False),
        ("inpaint_box", 500, 0.1, 1000, False),
        ("inpaint_random", 500, 0.1, 1000, False),
        ("hdr", 500, 0.03, 1000, False),
        ("phase_retrieval", 100, 0.1, 1000, True),
        ("nonlinear_blur", 300, 0.3, 100, True),
    ],
)
def test_paper_schedule_has_the_published_values(name, task, rho, rate, steps, long):
    schedule = schedule_of(f"schedule={name}", f"task={task}")
    coupling = schedule.coupling
    assert (coupling.penalty(0.3), coupling.adam.rate, coupling.adam.steps, coupling.x_update) == (
        rho,
        rate,
        steps,
        "adam",
    )
    assert (coupling.adam.tolerance, coupling.adam.clip) == ((0.01, True) if task == "hdr" else (0.1, False))
    sigmas, window = schedule.levels.sigmas(0.2), 400 if long else {"paper": 100, "official": 200}[name]
    assert len(sigmas) == window + {"paper": 10, "official": 20}[name]
    assert (sigmas[0], sigmas[window], sigmas[-1]) == pytest.approx((10, 0.1, 0.1))


def test_annealed_levels_follow_the_noise():
    ends = [schedule_of("schedule=annealed").levels.sigmas(noise_std)[-1] for noise_std in (0, 0.01, 0.05, 0.3)]
    assert ends == sorted(set(ends)) and ends[0] > 0


def test_collapsed_dc_has_the_law_of_its_ten_steps():
    a, held = torch.full((1, 1, 400, 400), 0.5), torch.full((1, 1, 400, 400), -1.0)
    stepped, collapsed = (
        AcDc(
            wrap_prior(lambda x, sigma: held), BatchGenerator([seed]), Corrections(dc_calls=calls), dc_rate=5e-3
        ).directional_correct(a, 0.1, held)
        for seed, calls in enumerate((None, 0))
    )
    assert collapsed.mean().item() == pytest.approx(stepped.mean().item(), abs=1e-3) and stepped.mean() < 0
    assert collapsed.std().item() == pytest.approx(stepped.std().item(), rel=0.01)


def test_antithetic_noise_cancels_in_pairs():
    denoiser, v = AcDc(None, BatchGenerator([0]), Corrections(antithetic=True)), torch.zeros(1, 1, 4, 4)
    first, second, third = (denoiser.auto_correct(v, 1.0, 1.0) for _ in range(3))
    assert torch.equal(first, -second) and not torch.equal(first, third)


def test_ode_follows_the_gaussian_flow():
    x = torch.randn(1, 1, 4, 4)
    torch.testing.assert_close(
        solve_ode(gaussian_prior(), x, 2.0, 2000), x * 0.3 / math.hypot(0.3, 2), atol=1e-3, rtol=0
    )


def test_adaptive_rho_grows_exactly_when_the_change_stalls():
    job = make_job("schedule=paper", "schedule.x_update=fast", "schedule.rho_growth=1.2", "schedule.anneal=10")
    traces = [state.trace for state in states(job, make_problem(job, photographs(8, 8)), gaussian_prior())]
    rho, change = (torch.stack([trace[key].flatten() for trace in traces]) for key in ("rho", "change"))
    stalled = change[1:-1] >= 0.99 * change[:-2]
    assert stalled.any() and not stalled.all()
    torch.testing.assert_close(rho[2:] / rho[1:-1], torch.where(stalled, 1.2, 1.0))


def test_extra_terms_join_the_objective():
    job = make_job("task=denoise", *TEXTBOOK, "schedule.x_update=fast")
    problem = make_problem(job, 0.2 * torch.randn(1, 1, 4, 4))
    solver = build_solver(job.groups, CPU)
    *_, last = solver(
        problem,
        wrap_prior(gaussian_prior()),
        BatchGenerator([0]),
        terms=[lambda x: (x - 0.5).square().sum().view(1, 1, 1, 1)],
    )
    expected = (400 * problem.y + 2 * 100 * 0.5) / (400 + 1 / 0.09 + 2 * 100)
    torch.testing.assert_close(last.estimate, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("task", sorted(set(TASKS) - {"phase_retrieval"}))
@pytest.mark.parametrize("noise_std", [0, 0.05, 0.2])
def test_default_beats_the_first_guess(task, noise_std):
    job, truth = make_job(f"task={task}", f"task.noise_std={noise_std}"), photographs(40, 48)
    problem = make_problem(job, truth)
    result = run_solver(job, problem, load_trained()).image
    assert psnr(result, truth).mean() > min(psnr(problem.first_guess(), truth).mean() + 0.5, 45)


@pytest.mark.parametrize("task", TASKS)
def test_no_step_reads_a_value_back_from_the_device(task):
    """Meta tensors have no values, so any read raises."""
    job, meta = (
        make_job(
            f"task={task}", "schedule.anneal=2", "schedule.hold=0", "schedule.rho_growth=1.2", "schedule.generations=0"
        ),
        torch.device("meta"),
    )
    problem = make_problem(job, photographs(16, 16))
    problem = replace(problem, y=problem.y.to(meta), operator=problem.operator.to(meta))
    problem.operator.prox_steps = 3  # at every fourth, conjugate gradients ask whether they are done
    prior = wrap_prior(load_trained().move_to_device(meta, torch.bfloat16))
    *_, last = build_solver(job.groups, meta)(problem, prior, BatchGenerator(range(3)))
    assert last.estimate.is_meta and last.estimate.shape == problem.shape
