"""mode=diagnose: how a prior, a task and a schedule stand against the convergence theorems."""

import math
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, get_args

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from acdc_exp.config.build import build_schedule, build_task, get_weights_hash, load_prior
from acdc_exp.config.job import Job
from acdc_exp.config.options import RunOptions
from acdc_exp.config.settings import bind_target, validate_settings
from acdc_exp.core.constraints import Positive, PositiveInt
from acdc_exp.core.display import Progress, print_message, progress_bar, show_table
from acdc_exp.core.errors import UserError
from acdc_exp.core.files import write_csv
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import BatchScalar
from acdc_exp.denoisers import AcDc
from acdc_exp.denoisers.acdc import Denoiser, compute_anchor_weight
from acdc_exp.engine import run as engine
from acdc_exp.priors.base import MIN_TRAINED_SIGMA, Denoise, get_spec
from acdc_exp.priors.wrappers import wrap_prior
from acdc_exp.report.plots import Curve, plot_curves
from acdc_exp.runs.inputs import describe_selection, list_sources
from acdc_exp.solvers.admm import admm
from acdc_exp.solvers.base import Problem, clip
from acdc_exp.solvers.resolve_schedule import resolve_schedule
from acdc_exp.solvers.schedule import Schedule
from acdc_exp.store.run_directory import open_run, resolve_hardware
from acdc_exp.store.tracking import open_wandb_run
from acdc_exp.theory import measure
from acdc_exp.theory.bounds import Form, compute_radius
from acdc_exp.theory.conditions import Condition, Constants, check_conditions
from acdc_exp.theory.schedule_bounds import evaluate_bounds

CONSTANT_STEP_COUNT = 20
MAX_PIXELS = 64_000_000  # of all points together


class Options(RunOptions):
    group_names = ("task", "dataset", "prior", "denoiser", "schedule", "diagnose")


@dataclass(frozen=True)
class Sampling:
    pairs: Annotated[int, Field(ge=1, le=1_000_000)]
    probes: PositiveInt
    sigma: Positive | None
    smoothness: Positive | None = None

    @property
    def points(self) -> int:
        """The minimum number of points that form `pairs` pairs."""
        return math.ceil((1 + math.sqrt(1 + 8 * self.pairs)) / 2)


def _load_images(job: Job[Options], count: int) -> tuple[list[str], Tensor]:
    """`count` images (B, C, H, W) with their names; a short dataset is repeated, and its copies get other noise."""
    sources = list_sources(job)[1][:count]
    images: list[Tensor] = []
    for source in sources:
        images.append(source.read(describe_selection(job).size).pixels)
        if images[-1].shape != images[0].shape:
            raise UserError(f"{source.name} differs from {sources[0].name} in size or channels; set dataset.size")
        if count * images[0][0].numel() > MAX_PIXELS:
            raise UserError(f"{count} such images are over the limit of {MAX_PIXELS:,} pixels; set dataset.size")
    indices = [index % len(sources) for index in range(count)]
    return [f"{sources[source_index].name} {index}" for index, source_index in enumerate(indices)], torch.stack(images)[
        indices
    ]


def _mean(value: BatchScalar) -> float:
    return value.mean().item() if isinstance(value, Tensor) else value


def _measure_iterate_radius(
    job: Job[Options],
    schedule: Schedule,
    problem: Problem,
    prior: Denoise,
    noise: BatchGenerator,
    sigma: float,
    rho: float,
) -> float:
    """The largest distance of ADMM's late iterates from their mean, at constant σ and ρ as in Theorem 1."""
    held = {
        "sigma_start": sigma,
        "sigma_end": sigma,
        "follow_noise": 0,
        "anneal": CONSTANT_STEP_COUNT,
        "hold": 0,
        "sigma_gain": 1,
    }
    plain = {"rho": rho, "rho_gain": 1, "rho_power": 0, "rho_growth": 1, "dual_step": 1, "average": 1, "polish": False}
    solver = partial(
        admm, schedule=schedule.changed(**held, **plain), denoiser=bind_target(job.groups["denoiser"], "denoiser")
    )
    iterates: list[Tensor] = []
    engine.run(solver, problem, prior, noise, callback=lambda state: iterates.append(state.estimate))
    late = torch.stack(iterates[CONSTANT_STEP_COUNT // 2 :])
    return float((late - late.mean(0)).flatten(2).norm(dim=2).max())


def _build_bound_curves(rows: list[dict[str, float]], constants: Constants) -> list[Curve]:
    panels = {
        "‖R(a) − R(b)‖": ("gap", "gap_bound"),
        "RMS of R": ("residual", "c"),
        "ε": (None, "epsilon"),
        "δ": (None, "delta"),
    }
    steps, curves = [row["iteration"] for row in rows], []
    for panel, (measured, bound) in panels.items():
        keys = ({"measured": measured} if measured else {}) | {
            f"bound, {form}": f"{bound}_{form}" for form in get_args(Form)
        }
        series = {name: [row[key] for row in rows] for name, key in keys.items()}
        curves += [Curve(panel, name, steps, values) for name, values in series.items() if np.isfinite(values).any()]
    if constants.radius is not None:
        radii = {"measured": constants.wandering, "bound": constants.radius}
        curves += [
            Curve("Theorem 1's radius", name, [CONSTANT_STEP_COUNT // 2, CONSTANT_STEP_COUNT], [value] * 2)
            for name, value in radii.items()
        ]
    return curves


@torch.no_grad()
def _measure(
    job: Job[Options], sampling: Sampling, schedule: Schedule, prior: Denoise, device: torch.device, progress: Progress
) -> tuple[Constants, list[dict[str, float]], dict[str, list[Curve]]]:
    (names, images), task = _load_images(job, sampling.points), build_task(job.groups["task"])
    seed, probes, images = job.options.seed, slice(max(sampling.probes, 2)), images.to(device)
    problem = task.simulate(images[probes], names[probes], seed)
    steps = resolve_schedule(schedule, problem, get_spec(prior)).steps
    last = steps[min(schedule.levels.anneal, len(steps) - 1)]
    sigma = sampling.sigma or get_spec(prior).fixed_sigma or _mean(last.sigma)
    points = images + sigma * BatchGenerator.for_images(names, seed, "points").like(images)
    noise = BatchGenerator.for_images(names[probes], seed, "probes")

    def denoise_once(x: Tensor, sigma: float) -> Tensor:
        return wrap_prior(prior)(x, sigma)  # so that the tile grid does not shift

    def build_denoiser() -> Denoiser:
        return bind_target(job.groups["denoiser"], "denoiser")(wrap_prior(prior), noise, schedule.corrections)

    ratios = measure.compute_score_ratios(denoise_once, points, sigma)[: sampling.pairs]
    progress(1)
    norms, products = measure.measure_coercivity(denoise_once, points[probes], sigma)
    progress(2)
    fit = measure.fit_residual(
        lambda v: clip(build_denoiser()(v, sigma, _mean(last.ac_noise))), points[probes], sigma, noise
    )
    progress(3)
    mu, mu_is_exact = measure.estimate_strong_convexity(problem, points[probes], noise)

    def get_smoothness(sigma: float) -> float:
        sigma = max(sigma, MIN_TRAINED_SIGMA)
        near = images[probes] + sigma * noise.like(images[probes])
        return sampling.smoothness or float(measure.compute_score_ratios(denoise_once, near, sigma).max())

    denoiser, rows = build_denoiser(), []
    has_dc = isinstance(denoiser, AcDc) and denoiser.dc_steps > 0
    if has_dc:
        sigmas, ac_noise = [_mean(step.sigma) for step in steps], _mean(last.ac_noise)
        rows = list(
            evaluate_bounds(
                lambda v, sigma: build_denoiser()(v, sigma, ac_noise), get_smoothness, sigmas, images[probes], noise
            )
        )
    rho = _mean(last.rho) if schedule.coupling.rho is None else float(schedule.coupling.penalty(sigma))
    constants = Constants(
        sigma=sigma,
        last_sigma=_mean(steps[-1].sigma),
        rho=rho,
        mu=mu,
        mu_is_exact=mu_is_exact,
        curvature=problem.operator.curvature / problem.noise_variance,
        epsilon=float(fit.epsilon),
        delta=float(fit.delta),
        smoothness=sampling.smoothness or float(ratios.max()),
        coercivity=float((products / norms)[-1].min()),
        anchor_variance=1 / float(compute_anchor_weight(sigma)) if has_dc else None,
        radius=None if math.isnan(radius := compute_radius(float(fit.epsilon), float(fit.delta), rho, mu)) else radius,
        wandering=None
        if math.isnan(radius)
        else _measure_iterate_radius(job, schedule, problem, prior, noise, sigma, rho),
    )
    counts, edges = np.histogram(ratios.astype(float), 30, (0, 1.05 * float(ratios.max())))
    line = np.unique(fit.distances)
    return (
        constants,
        rows,
        {
            "smoothness": [
                Curve(f"Score smoothness at σ = {sigma:.3g}", "pairs", edges.repeat(2)[1:-1], counts.repeat(2))
            ],
            "coercivity": [
                Curve("Coercivity", f"× {scale}", *row)
                for scale, *row in zip(measure.SCALES, norms, products, strict=True)
            ],
            "residual": [
                Curve("The denoiser's residual", "pairs", fit.distances, fit.gaps),
                Curve("The denoiser's residual", "fitted bound", line, fit.epsilon**2 * line + fit.delta**2),
            ],
        },
    )


def _plot_measurements(curves: dict[str, list[Curve]], directory: Path) -> None:
    def plot(name: str, xlabel: str, ylabel: str, dots: bool, **scales: str) -> None:
        points = {curve.series for curve in curves[name] if dots and "bound" not in curve.series}
        plot_curves(directory / name, curves[name], 1, points, xlabel=xlabel, ylabel=ylabel, **scales)

    plot("smoothness", "‖s(a) − s(b)‖ / ‖a − b‖", "pairs", False)
    plot("coercivity", "‖x‖²", "⟨x, −s(x)⟩", True)
    plot("residual", "‖a − b‖²", "‖R(a) − R(b)‖²", True, xscale="symlog", yscale="symlog")


def run(job: Job[Options]) -> None:
    sampling = Sampling(**validate_settings(Sampling, job.groups["diagnose"], "diagnose"))
    schedule, (device, precision) = build_schedule(job.groups["schedule"]), resolve_hardware(job)
    prior = load_prior(job.groups["prior"], device, precision)
    with open_run(job, device, precision, get_weights_hash(prior)) as directory:
        with progress_bar("diagnosing", 4) as progress:
            constants, bounds, curves = _measure(job, sampling, schedule, prior, device, progress)
        rows = [row._asdict() for row in check_conditions(constants, schedule)]
        _plot_measurements(curves, directory.path / "figures")
        if bounds:
            write_csv(directory.path / "bounds.csv", list(bounds[0]), bounds)
        if lines := _build_bound_curves(bounds, constants):
            plot_curves(directory.path / "figures" / "bounds", lines, xlabel="iteration", yscale="log")
        write_csv(directory.path / "conditions.csv", Condition._fields, rows)
        directory.save(constants=asdict(constants))
        with open_wandb_run(job.options.wandb, directory.path, job.config, ["diagnose", job.name("task")]) as logger:
            logger.summary(asdict(constants))
            logger.table("conditions", Condition._fields, rows)
            for name in curves:
                logger.log_image(name, directory.path / "figures" / f"{name}.png")
    show_table(
        f"{job.name('task')}, schedule {job.name('schedule')}, prior {job.name('prior')}", Condition._fields, rows
    )
    print_message(f"Samples can refute a condition, but never prove it. Results: {directory.path}")
