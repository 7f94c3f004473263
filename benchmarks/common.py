"""What the benchmarks share: the product's own path from settings to scores, without run directories."""

import contextlib
import io
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import pandas
import torch
from torch import Tensor

from acdc_exp.cli import run_job
from acdc_exp.config.build import build_solver, build_task, load_prior
from acdc_exp.config.compose import compose_config, make_text_override
from acdc_exp.config.job import Job
from acdc_exp.core.devices import choose_device, choose_precision, synchronize
from acdc_exp.core.random import BatchGenerator
from acdc_exp.data.datasets import Source
from acdc_exp.engine.solve import Method, make_named_streams, solve
from acdc_exp.metrics import Scorer
from acdc_exp.runs import evaluate
from acdc_exp.solvers.base import Problem

ROOT = Path(__file__).resolve().parent.parent
DEVICE = choose_device("auto")
Images = tuple[list[str], Tensor]


def make_job(*overrides: str) -> Job:
    return Job(evaluate.Options, compose_config(overrides))


def load(sources: Sequence[Source], size: int | None = None) -> Images:
    return [source.name for source in sources], torch.stack([source.read(size).pixels for source in sources])


def second_half(sources: Sequence[Source]) -> Sequence[Source]:
    """Settings are tuned on the first half of a set, so figures come from the second."""
    return sources[len(sources) // 2 :]


def simulate(job: Job, names: Sequence[str], truth: Tensor) -> Problem:
    return build_task(job.groups["task"]).simulate(truth.to(DEVICE), names, job.options.seed)


def prior_of(job: Job):
    return load_prior(job.groups["prior"], DEVICE, choose_precision(job.options.precision, DEVICE), job.options.compile)


@torch.no_grad()
def mean_scores(results: Tensor, truth: Tensor, metrics: Sequence[str] = ("psnr", "lpips")) -> dict[str, float]:
    scores = Scorer(metrics, DEVICE)(results, truth)
    return {metric: fmean(score[metric] for score in scores) for metric in metrics}


def measure(
    job: Job, images: Images, metrics: Sequence[str] = ("psnr", "lpips"), noise: BatchGenerator | None = None
) -> dict[str, float]:
    """Mean scores, and the cost of one image."""
    names, truth = images
    method = Method(build_solver(job.groups, DEVICE), prior_of(job))
    streams = make_named_streams(names, job.options.seed) if noise is None else lambda run: noise
    result = solve(method, simulate(job, names, truth), streams)
    return mean_scores(result.image if all(result.finite) else torch.nan * truth, truth, metrics) | result.cost


def kept(*overrides: str) -> Path:
    """The run directory of a job. It stays in outputs/bench, so a slow reference is computed once."""
    config = compose_config([*overrides, "wandb.mode=disabled", make_text_override("out", ROOT / "outputs" / "bench")])
    with contextlib.redirect_stdout(io.StringIO()):
        run_job(config, in_sweep=True)
    return Job(evaluate.Options, config, in_sweep=True).get_output_directory()


def means(directory: Path, images: int | None = None) -> dict[str, float]:
    return pandas.read_csv(directory / "metrics.csv")[:images].mean(numeric_only=True).to_dict()


@contextlib.contextmanager
def stopwatch(seconds: list[float]) -> Iterator[None]:
    """Append the time that the block took, on the device too."""
    synchronize(DEVICE)
    began = time.perf_counter()
    yield
    synchronize(DEVICE)
    seconds.append(time.perf_counter() - began)


def describe(result: dict[str, float]) -> str:
    lpips = f" / {result['lpips']:.3f}" if "lpips" in result else ""
    return f"{result['psnr']:.2f} dB{lpips}, {result['nfe']:g} NFE, {result['seconds']:.3g} s"
