import copy

import pytest
import torch
from helpers import CPU, LINEAR_TASKS, gaussian_prior, make_job, make_problem, photographs, run_solver, small_adm

from acdc_exp.config.build import build_solver
from acdc_exp.core.random import BatchGenerator
from acdc_exp.engine.run import warm_up
from acdc_exp.metrics import psnr
from acdc_exp.operators import PhaseRetrieval
from acdc_exp.operators.hybrid_input_output import find_rough_solutions
from acdc_exp.priors.checkpoint import load_trained
from acdc_exp.priors.group_norm import group_norm
from acdc_exp.priors.wrappers import wrap_prior
from acdc_exp.runs.dry_run import count_calls
from acdc_exp.solvers.phase_initialisation import compute_consensus, select_best_candidate


@pytest.mark.parametrize("task", LINEAR_TASKS)
def test_call_budgets(task):
    assert count_calls(make_job(f"task={task}")) <= {"inpaint_box": 16, "inpaint_random": 8, "ct": 16}.get(task, 6)
    assert count_calls(make_job(f"task={task}", "schedule=quality")) <= 100


def test_chains_are_averaged():
    problem, prior, noise = make_problem(make_job(), photographs()), gaussian_prior(), BatchGenerator(range(3))
    mean = sum(run_solver(make_job(), problem, prior, noise).image for _ in range(3)) / 3
    assert torch.allclose(run_solver(make_job("schedule.chains=3"), problem, prior).image, mean, atol=1e-6)


@pytest.mark.parametrize("size", [(32, 32), (45, 70)])
def test_phase_search_finds_a_simple_scene_or_its_rotation(size):
    rows, columns = torch.meshgrid(*(torch.linspace(-1, 1, side) for side in size), indexing="ij")
    scene = ((rows - 0.3) ** 2 + (columns + 0.2) ** 2 < 0.2) + 0.4 * rows - 0.4
    truth = torch.stack([scene, scene + 0.1, scene - 0.1])[None]
    problem = make_problem(make_job("task=phase_retrieval", "task.noise_std=0.005"), truth)
    found = torch.cat(find_rough_solutions(problem.y, size, BatchGenerator([0]), 16))
    assert torch.maximum(psnr(found, truth), psnr(found.flip(2, 3), truth)).median() > 22


def test_consensus_aligns_twins_and_excludes_high_cost_candidates():
    truth, operator = photographs(), PhaseRetrieval((3, 3, 24, 24))
    error = 0.05 * BatchGenerator(range(3)).like(truth)
    images = torch.stack([truth + error, operator.get_twin(truth - error), truth.roll(1, 0)])
    costs = torch.tensor([0, 1e-3, 1e3]).view(3, 1, 1, 1, 1).expand(-1, 3, -1, -1, -1)
    assert torch.allclose(compute_consensus(operator, images, costs), truth, atol=1e-4)


@pytest.mark.parametrize("size", [(16, 16), (15, 21)])
def test_a_projected_field_keeps_its_phases_and_takes_the_measured_moduli(size):
    truth = photographs(*size)
    operator = PhaseRetrieval(truth.shape)
    projected, field = operator.build_projection(operator(truth), 1e-5), operator.embed_image(truth)
    assert torch.allclose(operator.extract_image(projected(0.4 * field)), truth, atol=1e-3)


def test_the_prior_still_steers_a_phase_retrieval_without_noise():
    truth, job = photographs(16, 16), make_job("task=phase_retrieval", "task.noise_std=0", "budget=0.2")
    result = run_solver(job, make_problem(job, truth), lambda x, sigma: x.lerp(truth, sigma**2 / (sigma**2 + 0.01)))
    assert psnr(result.image, truth).min() > 40


def test_phase_retrieval_stays_within_the_papers_calls():
    calls = [count_calls(make_job("task=phase_retrieval", f"schedule={name}")) for name in ("fast", "quality", "paper")]
    assert calls == sorted(calls) and calls[2] == 4510


@pytest.mark.parametrize("task", ["sr", "gaussian_blur", "motion_blur", "circular_blur", "ct"])
def test_a_draft_takes_half_the_calls_and_comes_close_to_the_default(task):
    truth, prior = photographs(48, 48), load_trained().move_to_device(CPU, torch.float32)
    draft, fast = (
        run_solver(job, make_problem(job, truth), prior)
        for job in (make_job(f"task={task}", "schedule=draft"), make_job(f"task={task}"))
    )
    assert (
        2 * draft.cost["nfe"] == fast.cost["nfe"]
        and psnr(draft.image, truth).mean() > psnr(fast.image, truth).mean() - 1
    )


@pytest.mark.parametrize("task", ["inpaint_random", "inpaint_box"])
def test_inpainting_is_no_worse_for_cleaner_data(task):
    truth, prior = photographs(64, 64), load_trained().move_to_device(CPU, torch.float32)
    jobs = [make_job(f"task={task}", f"task.noise_std={level}") for level in (0, 0.05, 0.2)]
    problems = [make_problem(job, truth) for job in jobs]
    images = [run_solver(job, problem, prior).image for job, problem in zip(jobs, problems, strict=True)]
    measured = [psnr(truth.lerp(image, problems[0].operator.known.float()), truth).mean() for image in images]
    assert measured == sorted(measured, reverse=True)
    whole = torch.stack([psnr(image, truth).mean() for image in images])
    assert whole.diff().max() < 0.1  # what fills a large hole is partly luck


def test_the_plausible_candidate_is_chosen_for_each_image():
    truth, job = photographs(), make_job("task=denoise")
    wrong = truth.roll(1, 0)
    candidates = torch.stack([torch.cat([truth[:1], wrong[1:]]), torch.cat([wrong[:1], truth[1:]])])
    assert torch.equal(
        select_best_candidate(make_problem(job, truth), gaussian_prior(), BatchGenerator(range(3)), candidates), truth
    )


@pytest.mark.parametrize("name", ["compact", "adm"])
@torch.no_grad()
def test_networks_compile_whole_and_once_for_all_noise_levels(name):
    prior = (load_trained() if name == "compact" else small_adm()).move_to_device(CPU, torch.float32)
    x, graphs = photographs(32, 32), []
    expected = [wrap_prior(prior)(x, sigma) for sigma in (0.1, 0.7)]
    prior.accelerate(True, fullgraph=True, backend=lambda graph, inputs: graphs.append(graph) or graph.forward)
    assert all(map(torch.allclose, [wrap_prior(prior)(x, sigma) for sigma in (0.1, 0.7)], expected))
    wrap_prior(prior)(x[:1], 0.1)  # a last, smaller batch
    assert len(graphs) == 1


@torch.no_grad()
def test_copy_of_a_graphed_prior_runs_its_own_weights():
    prior, x = load_trained().move_to_device(CPU, torch.float32), photographs()
    prior.accelerate()
    twin, before = copy.deepcopy(prior), prior(x, 0.3)
    prior.network.conv_out.bias += 1
    assert torch.equal(twin(x, 0.3), before) and not torch.equal(prior(x, 0.3), before)


@pytest.mark.parametrize("dtype, tolerance", [(torch.float32, 1e-4), (torch.float16, 0.02), (torch.bfloat16, 0.1)])
@torch.no_grad()
def test_group_norm_agrees_with_torchs_and_stays_channels_last(dtype, tolerance):
    norm = torch.nn.GroupNorm(4, 12)
    norm.weight.normal_(), norm.bias.normal_()
    x = (300 * torch.randn(2, 12, 9, 7) + 500).to(dtype, memory_format=torch.channels_last)  # squares overflow fp16
    x[0, :3] = 0
    expected, found = norm(x.float()), group_norm(x, norm.to(dtype))
    assert found.is_contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(found.float(), expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("choice", ["schedule=paper", "task=phase_retrieval", "baseline=dps"])
def test_warm_up_makes_only_a_few_calls(choice):
    job, calls = make_job(choice), []
    warm_up(build_solver(job.groups, CPU), make_problem(job, photographs(8, 8)), lambda x, s: calls.append(s) or x / 2)
    assert len(calls) == 4


def test_minimum_budget_gives_a_valid_run():
    assert count_calls(make_job("baseline=ddrm", "budget=0.001")) == 2


def test_phase_retrieval_succeeds_from_a_random_start():
    rows, columns = torch.meshgrid(*2 * [torch.linspace(-1, 1, 32)], indexing="ij")
    scene = (
        ((rows - 0.3) ** 2 + (columns + 0.2) ** 2 < 0.2) * 0.8 + 0.3 * rows - 0.5 * (columns > 0.6) * (rows < 0) - 0.2
    )
    truth, job = (
        torch.stack([scene, 0.8 * scene + 0.1, scene - 0.1])[None],
        make_job("task=phase_retrieval", "schedule.generations=0", "budget=0.6"),
    )
    problem = make_problem(job, truth)
    result = run_solver(job, problem, load_trained()).image
    assert max(psnr(result, truth), psnr(result.flip(2, 3), truth)) > 27 > psnr(problem.first_guess(), truth) + 10
