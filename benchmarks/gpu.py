"""Speed on a GPU. The FFHQ network runs under synthetic weights, which time the same, so nothing is downloaded."""

import argparse
from functools import partial
from statistics import median

import torch
from common import DEVICE, make_job, simulate, stopwatch

from acdc_exp.config.build import build_solver
from acdc_exp.core.devices import DTYPES, choose_precision
from acdc_exp.engine.run import WARM_UP_CALL_COUNT
from acdc_exp.engine.solve import Method, make_named_streams, solve
from acdc_exp.priors.adm import VARIANTS, unet_config
from acdc_exp.priors.checkpoint import load_trained
from acdc_exp.priors.diffusion import DiffusionPrior

PRECISION = choose_precision("auto", DEVICE)


def timed(work, repeats: int) -> list[float]:
    seconds: list[float] = []
    for _ in range(repeats):
        with stopwatch(seconds):
            work()
    return seconds


def restore(prior, task: str, truth: torch.Tensor, images: int) -> None:
    job = make_job(f"task={task}")
    for part in torch.arange(images).split(len(truth)):
        problem = simulate(job, list(map(str, part.tolist())), truth[: len(part)])
        solve(Method(build_solver(job.groups, DEVICE), prior), problem, make_named_streams(part.tolist(), 0))


def large_calls(batch: int, images: int, repeats: int, compile: bool) -> None:
    with DEVICE:
        prior = DiffusionPrior(unet_config(VARIANTS["ffhq"]), {}).eval()
        x, times = torch.rand(batch, 3, 256, 256), torch.full((batch,), 100.0)

    def per_call(label: str, work, plain: float | None = None) -> float:
        start, each = sum(timed(work, WARM_UP_CALL_COUNT)), median(timed(work, repeats)) / batch
        print(f"{label}: {1e3 * each:.2f} ms an image and call, {(plain or each) / each:.1f}×; warm-up {start:.0f} s")
        return each

    plain = per_call("FFHQ, plain fp32", partial(prior.network, x, times))
    prior.move_to_device(DEVICE, DTYPES[PRECISION])
    for compiled in (False, True) if compile else (False,):
        prior.accelerate(compiled)
        per_call(f"FFHQ, {PRECISION}, compile={compiled}", partial(prior, x, 0.3), plain)
        for task in ("sr", "motion_blur"):
            restore(prior, task, x, batch + images % batch)
            (warm,) = timed(partial(restore, prior, task, x, images), 1)
            print(f"  {task} of {images} images, once warm: {warm:.1f} s", flush=True)


def small_calls(repeats: int) -> None:
    prior = load_trained().move_to_device(DEVICE, DTYPES[PRECISION])
    work = partial(prior, torch.rand(1, 3, 256, 256, device=DEVICE), 0.3)
    eager = median(timed(work, WARM_UP_CALL_COUNT + repeats)[WARM_UP_CALL_COUNT:])
    prior.accelerate()
    replayed = median(timed(work, WARM_UP_CALL_COUNT + repeats)[WARM_UP_CALL_COUNT:])
    print(f"compact, one image: {1e3 * replayed:.2f} ms a call, {eager / replayed:.1f}× as fast as with no CUDA graph")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--images", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile, which takes minutes")
    parser.add_argument("--cpu", action="store_true", help="run without a GPU, slowly")
    arguments = parser.parse_args()
    if DEVICE.type != "cuda" and not arguments.cpu:
        raise SystemExit("error: there is no CUDA device; add --cpu to run anyway")
    print(torch.cuda.get_device_name() if DEVICE.type == "cuda" else "CPU", "with PyTorch", torch.__version__)
    with torch.no_grad():
        small_calls(arguments.repeats)
        large_calls(arguments.batch, arguments.images, arguments.repeats, not arguments.no_compile)
