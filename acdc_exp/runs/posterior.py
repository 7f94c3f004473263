"""mode=posterior: solvers as samplers, on problems whose posterior is known in closed form."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import Field

from acdc_exp.config import options
from acdc_exp.config.build import build_solver, build_task
from acdc_exp.config.compose import load_default_settings
from acdc_exp.config.job import Job
from acdc_exp.config.settings import Settings, bind_target, validate_settings
from acdc_exp.core.constraints import NonNegativeInt, Positive
from acdc_exp.core.display import print_message, progress_bar, show_table
from acdc_exp.core.errors import UserError
from acdc_exp.core.files import write_csv
from acdc_exp.core.random import BatchGenerator, derive_seed
from acdc_exp.engine import run as engine
from acdc_exp.report.plots import Curve, plot_curves
from acdc_exp.solvers.base import Problem, is_least_squares
from acdc_exp.store.backups import guard_directory
from acdc_exp.store.records import Row
from acdc_exp.theory.posterior import MixturePosterior

EXACT = "exact"  # the row of exact samples, whose errors are the Monte Carlo floor
CHANNEL_COUNT = 3  # the channels are independent problems
COLUMNS = ("prior", "task", "method", "budget", "nfe", "mean_error", "variance_ratio", "variance_error", "wasserstein")


@dataclass(frozen=True)
class Study:
    samples: Annotated[int, Field(ge=2, le=1024)]
    size: Annotated[int, Field(ge=2, le=16)]
    budgets: Annotated[list[Positive], Field(min_length=1)]
    methods: Annotated[list[str], Field(min_length=1)]
    priors: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]  # by label, the settings of prior=mixture
    tasks: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]  # by name, the settings that differ


@dataclass(frozen=True)
class Options(options.Options):
    seed: NonNegativeInt

    def unused(self, idle: set[str], groups: dict[str, Settings]) -> set[str]:
        return idle - {"study", "baseline", "denoiser", "schedule", "preset"}


def _build_problem(config: Settings, study: Study) -> tuple[Problem, MixturePosterior]:
    """One measurement of a sample of the prior, repeated `study.samples` times along the batch."""
    groups = Job(options.MethodOptions, config).groups
    prior, task = bind_target(groups["prior"], "prior")(), build_task(groups["task"])
    shape, generator = (CHANNEL_COUNT, study.size, study.size), torch.Generator().manual_seed(config["seed"])
    truth = prior.sample(CHANNEL_COUNT * study.size**2, generator).view(1, *shape)
    problem = task.simulate(truth.expand(study.samples, *shape), ["truth"] * study.samples, config["seed"])
    if not is_least_squares(problem):
        raise UserError(f"study.tasks.{config['task']['name']} needs a linear operator and white Gaussian noise")
    basis = torch.eye(study.size**2).view(-1, *shape[1:])
    matrix = torch.stack([problem.operator(image.expand(problem.shape))[0, 0].flatten() for image in basis], 1)
    return problem, MixturePosterior(prior, matrix, problem.y[0].flatten(1), problem.noise_std)


def _score_methods(config: Settings, study: Study, problem: Problem, posterior: MixturePosterior) -> Iterator[Row]:
    """The samples are the solver's last iterates: neither clipped nor averaged."""
    prior, seed = bind_target(config["prior"], "prior")(), config["seed"]
    exact = posterior.sample(study.samples, torch.Generator().manual_seed(derive_seed(seed, EXACT)))
    yield {"method": EXACT} | posterior.compute_errors(exact)
    for method, budget in product(study.methods, study.budgets):
        baseline = config["baseline"]
        if method != baseline["name"]:
            baseline = load_default_settings("baseline", method, config["task"]["name"])
        job = Job(options.MethodOptions, config | {"baseline": baseline, "budget": budget})
        noise = BatchGenerator(derive_seed(seed, index) for index in range(study.samples))
        row: Row = {"method": method, "budget": budget}
        try:
            result = engine.run(build_solver(job.groups, torch.device("cpu")), problem, prior, noise)
        except UserError as error:
            print_message(f"note: skipped {method} at budget {budget:g} on {job.name('task')}: {error}", stderr=True)
        else:
            row |= {"nfe": result.cost["nfe"]} | posterior.compute_errors(result.image.flatten(2))
        yield row


def _plot_errors(rows: list[Row], directory: Path) -> None:
    """A panel for each method, with a curve for each problem."""
    series: dict[tuple[str, str], list[Row]] = {}
    for row in filter(lambda row: "nfe" in row, rows):
        series.setdefault((row["method"], f"{row['prior']}, {row['task']}"), []).append(row)
    for metric in ("mean_error", "variance_error", "wasserstein") if series else ():
        curves = [Curve(*key, [r["nfe"] for r in part], [r[metric] for r in part]) for key, part in series.items()]
        dots = {curve.series for curve in curves if len(curve.x) == 1}
        plot_curves(directory / metric, curves, 4, dots, xlabel="NFE", ylabel=metric, xscale="log")


def run(job: Job[Options]) -> None:
    config, rows = job.given, []
    if "study" not in config:
        raise UserError("mode=posterior is set by an experiment; use +experiment=posterior")
    if job.in_sweep:
        raise UserError("+experiment=posterior cannot be swept; list study.methods and study.budgets instead")
    selection = {"methods": [config["baseline"]["name"]]} if "baseline" in job.typed else {}
    study = Study(**validate_settings(Study, config["study"] | selection, "study"))
    cases = []
    for (label, prior), (name, task) in product(study.priors.items(), study.tasks.items()):
        groups = {"prior": load_default_settings("prior", "mixture", name) | prior}
        groups["task"] = load_default_settings("task", name, name) | task
        cases.append(({"prior": label, "task": name}, config | groups, *_build_problem(config | groups, study)))

    out, row_count = job.options.out or Path("outputs", "posterior"), len(study.methods) * len(study.budgets) + 1
    with guard_directory(out), progress_bar("sampling", len(cases) * row_count) as progress:
        for labels, case_config, problem, posterior in cases:
            for row in _score_methods(case_config, study, problem, posterior):
                rows.append(labels | row)
                progress(len(rows))
            write_csv(out / "scores.csv", COLUMNS, rows)
        _plot_errors(rows, out / "figures")
    for start in range(0, len(rows), row_count):
        title = "{prior} prior, {task}".format_map(rows[start]) + f": {study.samples} samples"
        show_table(title, COLUMNS[2:], rows[start : start + row_count])
    print_message(f"Results: {out}")
