"""These need a GPU but no downloads."""

import copy

import pytest
import torch
from helpers import CPU, TASKS, make_job, make_problem, manifest, photographs, run, run_solver, small_adm, table

from acdc_exp.config.build import build_solver
from acdc_exp.core.random import BatchGenerator
from acdc_exp.metrics import psnr
from acdc_exp.priors.checkpoint import load_trained
from acdc_exp.priors.graphs import EAGER_CALL_COUNT
from acdc_exp.priors.mixture import Mixture
from acdc_exp.priors.wrappers import wrap_prior

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
CUDA = torch.device("cuda")
METHODS = ["hqs", "pgd", "dps", "daps", "ddrm", "diffpir", "reddiff", "dpir", "dcdp", "pmc", "snore"]


@pytest.mark.parametrize("task", TASKS)
def test_gpu_agrees_with_cpu(task):
    job = make_job(f"task={task}", "schedule.anneal=6", "schedule.starts=0")  # the search is chaotic
    on_cpu, on_gpu = (
        run_solver(
            job, make_problem(job, photographs().to(device)), load_trained().move_to_device(device, torch.float32)
        ).image.cpu()
        for device in (CPU, CUDA)
    )
    assert psnr(on_gpu, on_cpu).min() > 35


@pytest.mark.parametrize("task", TASKS)
def test_steps_do_not_wait_for_the_gpu(task):
    job = make_job(f"task={task}", "schedule.anneal=3")
    problem, prior = (
        make_problem(job, photographs().to(CUDA)),
        wrap_prior(load_trained().move_to_device(CUDA, torch.float16)),
    )
    problem.operator.prox_steps = 3  # at every fourth, conjugate gradients ask whether they are done
    steps = build_solver(job.groups, CUDA)(problem, prior, BatchGenerator(range(3)))
    next(steps)  # plans and kernels are chosen on first use
    torch.cuda.set_sync_debug_mode("error")
    try:
        *_, last = steps
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert last.estimate.isfinite().all()


@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["mode=diagnose", "diagnose.pairs=4"],
        ["mode=train", "train.steps=3"],
        ["mode=train", "train.steps=3", "precision=fp16"],
        ["mode=train", "train=shipped", "train.steps=8", "train.graphs=true"],
    ],
)
def test_the_gpu_is_the_default(photos, tmp_path, overrides):
    record = manifest(run(photos, tmp_path / "out", *overrides))
    assert record["state"] == "complete" and record["device"].startswith("cuda")


@pytest.mark.parametrize("name", ["compact", "adm", "compiled"])
@torch.no_grad()
def test_graph_replay_matches_eager_calls_and_preserves_earlier_outputs(name):
    eager = (small_adm() if name == "adm" else load_trained()).move_to_device(CUDA, torch.float32)
    replayed = copy.deepcopy(eager)
    replayed.accelerate(compiled=name == "compiled")
    passes = []
    apply_network = replayed.quick.apply
    replayed.quick.apply = lambda *inputs: passes.append(None) or apply_network(*inputs)
    x = photographs(32, 32).to(CUDA)
    calls = [(x[:count] * sigma, sigma) for sigma in (0.1, 0.2, 0.4, 0.8, 0.3) for count in (3, 2)]
    for result, call in zip([replayed(*call) for call in calls], calls, strict=True):
        assert psnr(result, eager(*call)).min() > 55
    assert len(passes) == 2 * (EAGER_CALL_COUNT + 1)  # the rest were replays


@pytest.mark.parametrize("dtype, min_psnr", [(torch.float32, 60), (torch.float16, 55), (torch.bfloat16, 40)])
@torch.no_grad()
def test_speed_up_preserves_the_output_of_a_large_call(dtype, min_psnr):
    prior, x = small_adm().move_to_device(CUDA, torch.float32), photographs(128, 128).repeat(6, 1, 1, 1).to(CUDA)
    expected = prior(x, 0.3)
    prior.move_to_device(CUDA, dtype).accelerate()
    assert psnr(prior(x, 0.3), expected).min() > min_psnr


@pytest.mark.parametrize("baseline", METHODS)
def test_every_method_runs_on_the_gpu(photos, tmp_path, baseline):
    out = run(photos, tmp_path / "out", f"baseline={baseline}", "preset=published", "budget=0.02")
    assert [row["status"] for row in table(out / "metrics.csv")] == ["ok"] * 3


def test_batch_size_is_halved_after_out_of_memory(photos, tmp_path):
    def measure_peak_memory(out, size):
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        run(photos, tmp_path / out, "dataset.size=1024", "task=denoise", f"batch_size={size}")
        return torch.cuda.max_memory_allocated()  # what is only cached is given up without an error

    limit = (measure_peak_memory("one", 1) + measure_peak_memory("three", 3)) / 2
    oom_count = torch.cuda.memory_stats()["num_ooms"]
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])
    try:
        measure_peak_memory("halved", 3)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > oom_count
    actual, expected = (
        [float(row["psnr"]) for row in table(tmp_path / out / "metrics.csv")] for out in ("halved", "one")
    )
    assert actual == pytest.approx(expected, abs=0.02)


def test_a_potential_certifies_its_descent_on_the_gpu():
    job = make_job("task=ct", "baseline=pgd", "denoiser=mmse", "denoiser.sigma=0.4")
    solution = run_solver(job, make_problem(job, photographs().to(CUDA)), Mixture("laplace", [1], [0], 0.5))
    assert min(solution.history[0]["descent_margin"][1:]) > -1e-9
