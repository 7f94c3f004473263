"""Each method against a known answer under a Gaussian prior, or against its update equations."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from helpers import (
    CPU,
    PHOTO,
    TASKS,
    ZeroGenerator,
    dense_matrix,
    gaussian_prior,
    job_of,
    make_job,
    make_problem,
    photographs,
    published_job,
    run,
    run_solver,
    states,
)
from solver_helpers import OnesGenerator, posterior_mean

from acdc_exp.config.compose import CONF, compose_config
from acdc_exp.config.presets import load_bundled_presets
from acdc_exp.core.errors import NotApplicable, UserError
from acdc_exp.core.random import BatchGenerator
from acdc_exp.engine.solve import Method, solve
from acdc_exp.likelihoods import WhiteGaussian
from acdc_exp.operators import Inpainting
from acdc_exp.priors.base import FunctionPrior, Prior
from acdc_exp.priors.checkpoint import load_trained
from acdc_exp.runs.dry_run import count_calls
from acdc_exp.solvers.base import State
from acdc_exp.solvers.ddpm import SIGMAS

PRIOR_FREE, LATENT = {"fbp", "first_guess", "files", "cg", "tv", "richardson_lucy"}, {"psld", "latent_daps"}
METHODS = sorted({file.stem for file in (CONF / "baseline").glob("*.yaml")} - PRIOR_FREE - LATENT)
NONLINEAR = {"hdr", "phase_retrieval", "saturated_blur", "compression_quantization"}
UNSUPPORTED_TASKS = dict.fromkeys(["ddrm", "ddnm"], NONLINEAR | {"motion_blur", "ct"})
UNSUPPORTED_TASKS |= dict.fromkeys(["diffpir", "dpir", "pigdm"], NONLINEAR)
PRIOR = gaussian_prior(0.3)


def get_shrinkage(sigma):
    return 0.09 / (0.09 + sigma**2)


def make_scalar_case(method, *settings, y=0.4):
    """y = x + noise of std 0.05, for a single number x."""
    job = published_job("task=denoise", f"baseline={method}", *(f"baseline.{setting}" for setting in settings))
    return job, replace(make_problem(job, torch.zeros(1, 1, 1, 1)), y=torch.full((1, 1, 1, 1), y))


def test_ddpm_sigmas_match_linear_beta_schedule():
    np.testing.assert_allclose(
        [SIGMAS[t] for t in (0, 49, 399, 950, 999)], [0.01, 0.17277, 2.03085, 97.104, 157.407], rtol=1e-4
    )


@pytest.mark.parametrize("learned", [None, 0.2])
def test_dps_matches_variance_preserving_update(learned):
    class Learned(Prior):
        has_variance = True

        def forward(self, x, sigma, variance):
            return torch.cat([PRIOR(x, sigma), torch.full_like(x, learned)], 1)

    job, problem = make_scalar_case("dps", "steps=4", "zeta=40")
    alphas = [1 / (1 + SIGMAS[t] ** 2) for t in (999, 666, 333, 0)] + [1]
    x = 1.0
    for alpha, next_alpha in pairwise(alphas):
        slope = get_shrinkage(math.sqrt(1 / alpha - 1)) / math.sqrt(alpha)
        x0, beta = np.clip(slope * x, -1, 1), 1 - alpha / next_alpha
        gradient = np.sign(x0 - 0.4) * slope * (abs(slope * x) < 1)
        mean = (math.sqrt(next_alpha) * beta * x0 + math.sqrt(1 - beta) * (1 - next_alpha) * x) / (1 - alpha)
        least = beta * (1 - next_alpha) / (1 - alpha)
        variance = least if learned is None else beta**0.6 * least**0.4
        x = mean + math.sqrt(variance) - 40 / math.sqrt(3 * 256 * 256) * gradient
    solution = run_solver(job, problem, PRIOR if learned is None else Learned(), OnesGenerator())
    assert solution.image.item() == pytest.approx(x, rel=1e-4)
    assert (solution.cost["nfe"], solution.cost["backward"]) == (4, 4)


def test_daps_matches_update_equations():
    job, problem = make_scalar_case("daps", "steps=2", "ode_steps=2", "langevin_steps=3", "sigma_start=1")
    x = 1.0
    for k, (sigma, next_sigma) in enumerate([(1, 0.1), (0.1, 0)]):
        z = x0 = get_shrinkage(0.01) * (get_shrinkage(sigma) * x + 0.01 / sigma * (x - get_shrinkage(sigma) * x))
        eta = 5e-5 * (1 - 0.99 * k / 2)
        for _ in range(3):
            z += math.sqrt(2 * eta) - eta * ((z - 0.4) / 0.01**2 + (z - x0) / sigma**2)
        x = z + next_sigma
    assert run_solver(job, problem, PRIOR, OnesGenerator()).image.item() == pytest.approx(z, rel=1e-5)


@pytest.mark.parametrize("task", ["sr", "gaussian_blur", "inpaint_random"])
def test_ddrm_agrees_with_the_papers_update_on_a_dense_svd(task):
    job = published_job(f"task={task}", "baseline=ddrm", "baseline.cutoff=0", "baseline.eta_b=0.8")
    problem, noise = make_problem(job, photographs(6, 8)[:1, :1]), BatchGenerator([0])
    u, s, vt = np.linalg.svd(dense_matrix(problem.operator, (1, 6, 8)).numpy())
    projected, s = (np.pad(part, (0, 48 - len(s))) for part in (u.T @ problem.y.flatten().numpy(), s))
    seen = s > 1e-6
    y_bar, r = (np.divide(part, s, out=np.zeros(48), where=seen) for part in (projected, 0.05))

    def draw():
        return vt @ noise.like(problem.zeros()).flatten().numpy()

    levels, n = [*SIGMAS[950::-50], 0], draw()
    x = np.where(seen & (r < levels[0]), y_bar + np.sqrt(np.abs(levels[0] ** 2 - r**2)) * n, levels[0] * n)
    for sigma, next_sigma in pairwise(levels):
        x0, n = get_shrinkage(sigma) * x, draw()
        direction = np.where(seen, (y_bar - x0) / np.where(seen, r, 1), (x - x0) / sigma)
        guided = 0.2 * x0 + 0.8 * y_bar + np.sqrt(np.abs(next_sigma**2 - 0.64 * r**2)) * n
        x = np.where(
            seen & (next_sigma >= r),
            guided,
            x0 + math.sqrt(1 - 0.85**2) * next_sigma * direction + 0.85 * next_sigma * n,
        )
    np.testing.assert_allclose(run_solver(job, problem, PRIOR).image.flatten(), vt.T @ x, atol=2e-3)


@pytest.mark.parametrize(
    ("singular_value", "noise_std", "uses_data"),
    [(0.02, 0.05, True), (0, 0.05, False), (0.02, 0.001, False), (0.02, 0, False)],
)
def test_ddrm_truncated_component_follows_the_measurement_only_below_the_noise(singular_value, noise_std, uses_data):
    job, problem = make_scalar_case("ddrm", "steps=2")
    operator = Inpainting(torch.ones(1, 1, 1, 1))
    operator.singular_values = torch.full((1, 1, 1, 1), float(singular_value))
    problem = replace(problem, operator=operator, likelihood=WhiteGaussian(noise_std))
    x = SIGMAS[500]
    x0 = get_shrinkage(SIGMAS[500]) * x
    direction = 0.4 / noise_std if uses_data else (x - x0) / SIGMAS[500]
    x = x0 + SIGMAS[0] * (math.sqrt(1 - 0.85**2) * direction + 0.85)
    assert run_solver(job, problem, PRIOR, OnesGenerator()).image.item() == pytest.approx(
        get_shrinkage(SIGMAS[0]) * x, rel=1e-4
    )


def test_diffpir_matches_update_equations():
    job, problem = make_scalar_case("diffpir", "steps=4")
    levels = [SIGMAS[t] for t in (999, 422, 183, 0)]
    x = 0.4 + levels[0]
    for sigma, next_sigma in pairwise(levels):
        rho = 7 * 0.025**2 / sigma**2
        z = (0.4 + rho * get_shrinkage(sigma) * x) / (1 + rho)
        x = z + next_sigma * (math.sqrt(0.7) * (x - z) / sigma + math.sqrt(0.3))
    assert run_solver(job, problem, PRIOR, OnesGenerator()).image.item() == pytest.approx(
        x / math.sqrt(1.0001), rel=1e-5
    )


def test_reddiff_matches_update_equations():
    job, problem = make_scalar_case("reddiff", "steps=3")
    mu, mean, power = 0.4, 0, 0
    for k, sigma in enumerate([SIGMAS[666], SIGMAS[333], SIGMAS[0]], 1):
        gradient = (mu - 0.4) + 0.25 * (mu - get_shrinkage(sigma) * (mu + sigma))
        mean, power = 0.9 * mean + 0.1 * gradient, 0.99 * power + 0.01 * gradient**2
        mu -= 0.5 * mean / (1 - 0.9**k) / math.sqrt(power / (1 - 0.99**k))
    assert run_solver(job, problem, PRIOR, OnesGenerator()).image.item() == pytest.approx(mu, rel=1e-4)


def test_dpir_matches_update_equations():
    job, problem = make_scalar_case("dpir", "steps=3")
    z = 0.4
    for sigma in (0.3843, math.sqrt(0.3843 * 0.05), 0.05):
        rho = 0.23 * 0.05**2 / sigma**2
        z = get_shrinkage(sigma) * (0.4 + rho * z) / (1 + rho)
    assert run_solver(job, problem, PRIOR).image.item() == pytest.approx(z, rel=1e-5)


@pytest.mark.parametrize(("factor", "noise_255", "expected_255"), [(2, 0, 2), (3, 1, 3), (8, 5, 8), (4, 7, 7)])
def test_dpir_final_sigma_on_sr_is_the_larger_of_factor_and_noise(factor, noise_255, expected_255):
    job = published_job("task=sr", "baseline=dpir", f"task.factor={factor}", f"task.noise_255={noise_255}")
    final_state = states(job, make_problem(job, photographs(10, 10)[:1]), PRIOR)[-1]
    assert final_state.trace["sigma"] == pytest.approx(expected_255 / 127.5)


@pytest.mark.parametrize(("upright", "views"), [(False, 8), (True, 1)])
def test_dpir_ensemble_applies_and_inverts_each_transform(upright, views):
    job, seen = published_job("task=denoise", "baseline=dpir"), set()
    problem = replace(make_problem(job, torch.zeros(1, 1, 2, 3)), y=torch.arange(6.0).view(1, 1, 2, 3))

    def prior(x, sigma):
        seen.add(str(x.round().abs().tolist()))
        return x

    prior = FunctionPrior(prior)
    prior.symmetry_group = (0, 4) if upright else tuple(range(8))
    torch.testing.assert_close(run_solver(job, problem, prior).image, problem.y)
    assert len(seen) == views


def test_dcdp_matches_update_equations():
    job, problem = make_scalar_case("dcdp", "steps=2", "data_steps=2", "rate=0.3", "first_time=101", "purify_steps=3")
    x = 0
    for start, times in ((100, [100, 50, 0]), (0, [1, 0])):
        first = x - 0.4
        x -= 0.3 * first
        x -= 0.3 * (0.9 * first + x - 0.4)
        x += SIGMAS[start]
        levels = [SIGMAS[t] for t in times] + [0]
        for sigma, next_sigma in pairwise(levels):
            x *= get_shrinkage(sigma) + next_sigma / sigma * (1 - get_shrinkage(sigma))
    assert run_solver(job, problem, PRIOR, OnesGenerator()).image.item() == pytest.approx(x, rel=1e-5)


@pytest.mark.parametrize("variant", ["red", "pnp"])
def test_pmc_samples_the_gaussian_posterior(variant):
    job = published_job("task=denoise", "baseline=pmc", f"baseline.variant={variant}", "baseline.steps=1500")
    problem = replace(make_problem(job, torch.zeros(1, 1, 64, 64)), y=torch.full((1, 1, 64, 64), 0.4))
    samples, precision = run_solver(job, problem, PRIOR).image, 400 + 1 / (0.09 + 0.03**2)
    assert samples.mean().item() == pytest.approx(0.4 * 400 / precision, abs=0.003)
    assert samples.std().item() == pytest.approx(precision**-0.5, rel=0.05)


@pytest.mark.parametrize("form", ["gradient", "prox"])
def test_snore_converges_to_its_minimiser(form):
    job, problem = make_scalar_case("snore", f"form={form}", "sigma_end=2")
    slope = 1 - get_shrinkage(0.1)  # λ = 1 times the slope of x − D(x)
    assert run_solver(job, problem, PRIOR, ZeroGenerator()).image.item() == pytest.approx(0.4 / (1 + slope), rel=1e-4)


def test_snore_anneals_in_stages():
    job, problem = make_scalar_case("snore")
    sigmas = [state.trace["sigma"] for state in states(job, problem, PRIOR)]
    assert (
        len(set(sigmas)) == 17
        and sigmas[74] == pytest.approx(0.09)
        and sigmas[1199] > sigmas[1200] == pytest.approx(0.025)
    )


def test_snore_holds_its_end_values_for_100_steps_on_sr():
    job = published_job("task=sr", "baseline=snore")
    sigmas = [state.trace["sigma"] for state in states(job, make_problem(job, photographs(4, 4)[:1]), PRIOR)]
    assert sigmas[299] > 0.1 and sigmas[300:] == pytest.approx([0.1] * 100)


def test_snore_rejects_fewer_annealing_steps_than_stages():
    job, problem = make_scalar_case("snore", "steps=18")
    with pytest.raises(UserError, match=r"not 14; raise baseline\.steps"):
        run_solver(job, problem, PRIOR)


@pytest.mark.parametrize(("method", "prior_variance"), [("hqs", 0.09 + 0.01), ("pgd", 0.09)])
def test_hqs_and_pgd_reach_their_gaussian_fixed_points(method, prior_variance):
    # With ρσ² = 1, HQS's x minimises the misfit plus the prior's Moreau envelope; PGD's z, plus the prior itself.
    rho = 100 if method == "hqs" else 400
    sigma = rho**-0.5
    levels = (
        f"schedule.sigma_start={sigma}",
        f"schedule.sigma_end={sigma}",
        f"schedule.rho={rho}",
        "schedule.anneal=600",
    )
    job = published_job(f"baseline={method}", "schedule=paper", "denoiser=tweedie", "schedule.x_update=fast", *levels)
    problem = make_problem(job, 0.2 * torch.randn(1, 1, 8, 8))
    expected = posterior_mean(problem, math.sqrt(prior_variance)) * 0.09 / prior_variance
    torch.testing.assert_close(run_solver(job, problem, PRIOR).image, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("method", "task", "nfe"),
    [
        *[
            ("dps", "sr", 1000),
            ("daps", "sr", 4000),
            ("ddrm", "sr", 20),
            ("diffpir", "sr", 99),
            ("diffpir", "inpaint_box", 19),
        ],
        *[("reddiff", "hdr", 1000), ("dpir", "sr", 24), ("dpir", "gaussian_blur", 8), ("dcdp", "sr", 182)],
        *[("dcdp", "inpaint_box", 382), ("dcdp", "phase_retrieval", 4000), ("pmc", "sr", 4000), ("snore", "sr", 400)],
        *[("pigdm", "sr", 100), ("ddnm", "sr", 100), ("sitcom", "sr", 600), ("pnp_flow", "sr", 500)],
        ("pnpdm", "sr", 4288),
    ],
)
def test_baseline_nfe_matches_published_value(method, task, nfe):
    inner_loop = {"daps": ["baseline.langevin_steps=1"], "dcdp": ["baseline.data_steps=1"]}.get(method, [])
    assert count_calls(published_job(f"baseline={method}", f"task={task}", *inner_loop)) == nfe


def get_cheap_overrides(method):
    """Inner loops are cut, where they only cost time."""
    return {
        "daps": ["baseline.langevin_steps=5"],
        "dcdp": ["baseline.data_steps=10"],
        "pnpdm": ["baseline.langevin_steps=5", "baseline.sde_steps=10"],
        "sitcom": ["baseline.adam_steps=5"],
    }.get(method, [])


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("method", METHODS)
def test_baseline_is_finite_and_independent_of_batch(method, task):
    def prior(x, sigma):
        return torch.tanh(PRIOR(x, sigma))

    # Composing each pair would take longer than solving it.
    of_method = published_job(f"baseline={method}", "budget=0.1", *get_cheap_overrides(method)).given
    job, truth = job_of(of_method | {"task": make_job(f"task={task}").given["task"]}), photographs(8, 12)[:2]
    for noise_std in (0, 0.05):
        job.groups["task"]["noise_std"] = noise_std
        problem = make_problem(job, truth)
        if task in UNSUPPORTED_TASKS.get(method, ()) or (method, noise_std) == ("pmc", 0):
            with pytest.raises(NotApplicable, match=f"{method} needs"):
                run_solver(job, problem, prior)
        else:
            together = run_solver(job, problem, prior)
            assert all(together.finite)
            if noise_std:  # the same shapes, so that rounding is the same, with another neighbour
                other = run_solver(
                    job,
                    make_problem(job, torch.stack([truth[0], -truth[1]]), ["0.png", "x"]),
                    prior,
                    BatchGenerator([0, 7]),
                )
                torch.testing.assert_close(other.image[0], together.image[0], atol=1e-5, rtol=0)


def test_run_selection_rejects_failed_phase_retrievals():
    truth = photographs(32, 32)
    failed = (truth + truth.flip(2, 3).roll((3, 5), (2, 3))) / 2 + 0.1 * torch.randn_like(truth)
    problem = make_problem(published_job("task=phase_retrieval"), truth)
    results = iter([failed, truth, failed.flip(2, 3)])
    method = Method(lambda *_: [State(next(results), 1, {})], load_trained(), runs=3)
    result = solve(method, problem, lambda run: BatchGenerator(range(3)))
    assert torch.equal(result.chosen, truth.clamp(-1, 1)) and result.cost["nfe"] == 3 * 12


def test_measurement_is_independent_of_method(photos, tmp_path):
    outs = [
        run(photos, tmp_path / method, "task=motion_blur", f"baseline={method}", "budget=0.1")
        for method in ("acdc", "dpir")
    ]
    assert (outs[0] / "measured" / "b.png").read_bytes() == (outs[1] / "measured" / "b.png").read_bytes()


@pytest.mark.parametrize("schedule", ["paper", "official"])
@pytest.mark.parametrize("prior", ["compact", "cifar10"])
def test_presets_leave_paper_schedules_unchanged(prior, schedule):
    settings = [f"prior={prior}", f"schedule={schedule}", "denoiser=acdc_tweedie"]
    assert job_of(compose_config([*settings, "preset=tuned"])).identity() == job_of(compose_config(settings)).identity()


TUNED = [method for method in METHODS if method != "acdc"]


@pytest.mark.parametrize("method", TUNED)
def test_presets_apply_only_to_their_prior(method):
    def groups(*overrides):
        job = make_job(f"baseline={method}", *overrides)
        return job.groups["baseline"], job.groups.get("schedule")

    published = groups("prior=compact", "preset=published")
    assert published == groups("prior=ffhq") == groups("prior=compact", "prior.path=mine")
    assert groups("prior=compact") == groups("prior=compact", "preset=tuned") != published
    assert "tuned_for" not in str(published)


def test_presets_cover_every_task_for_bundled_weights():
    weights = load_trained().move_to_device(CPU, torch.float32).compute_hash()[:12]
    found = {
        (preset.method.partition("-")[0], preset.task)
        for preset in load_bundled_presets("compact")
        if preset.weights == weights
    }
    assert found >= {(method, task) for method in TUNED for task in set(TASKS) - UNSUPPORTED_TASKS.get(method, set())}


def test_presets_reject_other_weights(photos, tmp_path):
    other = run(photos, tmp_path / "prior", "mode=train", "train.steps=1", "train.batch=1")
    with pytest.raises(UserError, match="has not been tuned"):
        run(photos, tmp_path / "out", "preset=tuned", "baseline=ddrm", f"prior.path={other}")


def test_presets_yield_to_overrides():
    assert make_job("baseline=dps", "baseline.steps=1000").groups["baseline"]["steps"] == 1000


def test_pnp_flow_is_stable_for_operator_norm_above_one():
    job = published_job("baseline=pnp_flow", "task=motion_blur", "baseline.rate=1.95", "baseline.noise_samples=1")
    problem = make_problem(job, photographs(10, 10))
    assert problem.operator.compute_squared_norm(problem.zeros()).max() > 1.1
    assert run_solver(job, problem, PRIOR).image.abs().max() < 2


def test_daps_is_finite_for_operator_norm_above_one():
    job = published_job(
        "baseline=daps", "task=motion_blur", "baseline.steps=4", "baseline.ode_steps=1", "baseline.rate=2e-4"
    )
    problem = make_problem(job, photographs(10, 10))
    assert problem.operator.compute_squared_norm(problem.zeros()).max() > 1.1
    assert all(run_solver(job, problem, PRIOR).finite)


@pytest.mark.parametrize("method", ["pigdm", "ddnm", "sitcom", "pnpdm", "pnp_flow"])
def test_bundled_preset_gains_5_db_on_random_inpainting(method):
    """Over the masked image."""
    job = make_job(f"baseline={method}", "task=inpaint_random")
    truth = torch.from_numpy(PHOTO[40:56, 40:56]).permute(2, 0, 1)[None] / 127.5 - 1
    problem = make_problem(job, truth)
    result = run_solver(job, problem, load_trained().move_to_device(CPU, torch.float32))
    assert result.cost["nfe"] == 100
    assert (result.image - truth).square().mean() < 10**-0.5 * (problem.first_guess() - truth).square().mean()
