"""The default against the paper's schedule, and the exact x-updates against Adam, as ratios from one run."""

import argparse
from pathlib import Path
from unittest import mock

import torch
from common import DEVICE, Images, describe, load, make_job, measure, second_half, simulate, stopwatch

from acdc_exp.config.build import build_schedule
from acdc_exp.core.errors import UserError
from acdc_exp.core.random import BatchGenerator
from acdc_exp.data import datasets
from acdc_exp.operators import Convolution
from acdc_exp.solvers.x_update import x_update


def whole_solver(images: Images) -> None:
    settings = ("+experiment=cifar10", "task=sr")
    results = {}
    for label in ("", "precision=fp32", "schedule=paper precision=fp32"):
        measure(make_job(*settings, *label.split(), "schedule.anneal=1", "schedule.hold=0"), images)  # warm up
        results[label or "default"] = measure(make_job(*settings, *label.split()), images)
    reference = results["schedule=paper precision=fp32"]["seconds"]
    for label, result in results.items():
        print(f"  {label:31} {describe(result)}: {reference / result['seconds']:.0f}×", flush=True)


@torch.no_grad()
def x_updates(images: Images) -> None:
    """As in mid-run: both start from the last solution, and the target has moved by the denoiser's noise."""
    names, truth = images
    for task in ("sr", "gaussian_blur", "motion_blur"):
        job = make_job(f"task={task}", "schedule=paper")
        problem, adam = simulate(job, names, truth), build_schedule(job.groups["schedule"])
        exact, noise, rho = adam.changed(x_update="fast"), BatchGenerator([0]), adam.coupling.rho
        last, v = (truth.to(DEVICE) + 0.1 * noise.like(truth).to(DEVICE) for _ in range(2))
        start, seconds, losses = x_update(problem, exact, last, rho, last), [], []
        for schedule in (adam, exact):
            times = []
            for _ in range(5):
                with stopwatch(times):
                    x = x_update(problem, schedule, v, rho, start)
            seconds.append(sorted(times)[2])
            losses.append(float(problem.misfit(x) / 0.05**2 + rho / 2 * (x - v).square().sum()))
        print(f"  {task:14} Adam {1e3 * seconds[0]:.0f} ms, ours {1e3 * seconds[1]:.2f} ms:", end=" ")
        print(f"{seconds[0] / seconds[1]:.0f}× (objective {losses[0]:.2f} and {losses[1]:.2f})")


def x_update_share(images: Images) -> None:
    """Of the default's whole time, with a shake of its own for each image."""
    job, prox, updates = make_job("task=motion_blur", "prior=compact"), Convolution.prox, []

    def timed(*arguments):
        with stopwatch(updates):
            return prox(*arguments)

    singles = [([f"{draw}{name}"], image[None]) for draw in range(4) for name, image in zip(*images, strict=True)]
    measure(job, singles[0], ["psnr"])  # warm up
    with mock.patch.object(Convolution, "prox", timed):
        runs = [measure(job, single, ["psnr"])["seconds"] for single in singles]
    print(f"The x-update takes {sum(updates) / sum(runs):.1%} of the default on motion blur, over {len(runs)} shakes")


def cifar_images(path: Path | None, count: int) -> tuple[str, Images]:
    try:
        return "CIFAR-10", load(second_half(datasets.cifar10(path))[:count], 32)
    except UserError as error:
        if path is not None:
            raise
        print(f"({error})")
        return "demo crops", load(second_half(datasets.crops())[:count], 32)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a directory of CIFAR-10 images")
    parser.add_argument("--images", type=int, default=2)
    arguments = parser.parse_args()
    print(f"One x-update at 256×256, on {DEVICE} with {torch.get_num_threads()} threads")
    x_updates(load(datasets.demo()[:1], 256))
    x_update_share(load(datasets.demo(), 256))
    source, images = cifar_images(arguments.data, arguments.images)
    print(f"2× SR of {len(images[0])} images ({source}), prior cifar10, per image", flush=True)
    whole_solver(images)
