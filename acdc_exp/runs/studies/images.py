"""The experiments on images: train a potential, run PnP-PGD beside other methods, and draw the results."""

import math
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

from acdc_exp.config.build import build_task
from acdc_exp.config.compose import load_default_settings
from acdc_exp.config.job import Job
from acdc_exp.config.settings import Settings
from acdc_exp.report.collect import Experiment, collect
from acdc_exp.report.convergence import certificates, plot_rates
from acdc_exp.report.plots import Shown, plot_images
from acdc_exp.runs import evaluate, train
from acdc_exp.runs.inputs import describe_selection, list_sources
from acdc_exp.store.records import Row

PLOTTED_IMAGE_COUNT = 3
PGD = "PnP-PGD"


def _select_groups(config: Settings, **choices: str) -> Settings:
    task = config["task"]["name"]
    return config | {group: load_default_settings(group, name, task) for group, name in choices.items()}


def _train_prior(config: Settings, out: Path) -> Settings:
    train.run(Job(train.Options, config | {"mode": "train", "out": str(out)}))
    return config["prior"] | {"path": str(out)}


def _evaluate_method(config: Settings, out: Path) -> Experiment:
    evaluate.run(Job(evaluate.Options, config | {"mode": "eval", "out": str(out)}))
    return collect(out)[0][0]


def _summarise_scores(experiments: Mapping[str, Experiment], metrics: list[str]) -> list[Row]:
    return [
        {"method": method, "images": len(experiment.rows), "noise_std": experiment.identity["task"]["noise_std"]}
        | experiment.rows[[*metrics, "nfe"]].mean().to_dict()
        | (certificates(experiment.parts[0].path) if method == PGD else {})
        for method, experiment in experiments.items()
    ]


def _plot_results(experiments: Mapping[str, Experiment], metrics: list[str], directory: Path) -> None:
    def row(name: str) -> list[Shown]:
        return [Shown(name, "clean", experiments[PGD].get_image_file("truth", name), {})] + [
            Shown(
                name,
                method,
                experiment.get_image_file("restored", name),
                experiment.rows[metrics].iloc[index].to_dict(),
            )
            for method, experiment in experiments.items()
            for index in [list(experiment.inputs).index(name)]
        ]

    plot_rates(experiments[PGD].parts[0].path, directory / "rates", PLOTTED_IMAGE_COUNT)
    plot_images(directory / "pictures", [row(name) for name in list(experiments[PGD].inputs)[:PLOTTED_IMAGE_COUNT]])


def _compute_unclipped_psnr(config: Settings) -> float:
    """Of y itself. A saved image is clipped, which takes half of the noise off a black background."""
    job, errors = Job(evaluate.Options, config | {"mode": "eval"}), []
    task = build_task(job.groups["task"])
    for source in list_sources(job)[1]:
        truth = source.read(describe_selection(job).size).pixels[None]
        errors.append((task.simulate(truth, [source.name], job.options.seed).y - truth).square().mean().item())
    return fmean(10 * math.log10(4 / error) for error in errors)


def run_deblurring_study(config: Settings, out: Path) -> list[Row]:
    config = config | {"prior": _train_prior(config, out / "potential")}
    experiments = {
        "observed": _evaluate_method(_select_groups(config, baseline="first_guess"), out / "observed"),
        PGD: _evaluate_method(config, out / "pgd"),
    }
    _plot_results(experiments, config["metrics"], out / "figures")
    rows = _summarise_scores(experiments, config["metrics"])
    return [rows[0] | {"method": "y, unclipped", "psnr": _compute_unclipped_psnr(config), "ssim": None}, *rows]


def _select_fbp_window(config: Settings, out: Path) -> Settings:
    """FBP's Hann window is chosen on the training patients."""
    fbp = _select_groups(config, baseline="fbp")["baseline"]
    tuning = config | {"dataset": config["dataset"] | {"split": "train", "limit": 10}, "metrics": ["psnr"]}
    tuning["wandb"] = config["wandb"] | {"mode": "disabled"}

    def psnr(cutoff: float) -> float:
        return _evaluate_method(tuning | {"baseline": fbp | {"cutoff": cutoff}}, out / str(cutoff)).rows["psnr"].mean()

    return fbp | {"cutoff": max(config["study"]["cutoffs"], key=psnr)}


def run_ct_study(config: Settings, out: Path) -> list[Row]:
    """At the source's noise, which the figures show, and at a higher one."""
    study = config["study"]
    rows: list[Row] = []
    diffusion = _select_groups(
        config, network="compact", train="prior", baseline="acdc", denoiser="acdc_tweedie", schedule="fast"
    )
    diffusion["train"] |= {"steps": study["diffusion_steps"]}
    diffusion["precision"] = "auto"
    diffusion["prior"] = _train_prior(diffusion, out / "diffusion")
    config = config | {"prior": _train_prior(config, out / "potential")}
    for noise_std in (config["task"]["noise_std"], study["loud_noise_std"]):
        noisy, directory = {"task": config["task"] | {"noise_std": noise_std}}, out / f"noise_{noise_std}"
        windowed = {"baseline": _select_fbp_window(config | noisy, directory / "windows")}
        experiments = {
            "FBP": _evaluate_method(_select_groups(config | noisy, baseline="fbp"), directory / "fbp"),
            "FBP, Hann window": _evaluate_method(config | noisy | windowed, directory / "fbp_hann"),
            PGD: _evaluate_method(
                config | noisy | ({"denoiser": config["denoiser"] | study["loud_denoiser"]} if rows else {}),
                directory / "pgd",
            ),
            "AC-DC": _evaluate_method(diffusion | noisy, directory / "acdc"),
        }
        if not rows:
            _plot_results(experiments, config["metrics"], out / "figures")
        rows += _summarise_scores(experiments, config["metrics"])
    return rows
