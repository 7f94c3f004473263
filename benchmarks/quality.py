"""`fast` and `quality` against the paper's schedule, with prior=cifar10. Run directories stay in outputs/bench.

The stand-in is the paper's schedule with D reused in DC and the exact x-update, at a tenth of its cost.
"""

import argparse
from pathlib import Path
from statistics import fmean

from common import DEVICE, describe, kept, means

from acdc_exp.config.compose import make_text_override

STAND_IN = ("schedule=paper", "schedule.dc_calls=0", "schedule.x_update=fast")
MAIN_TASKS = ("sr", "gaussian_blur", "motion_blur", "inpaint_random")
ALL_TASKS = (*MAIN_TASKS, "inpaint_box", "hdr")


def table(data: tuple[str, ...], images: int, tasks: tuple[str, ...], methods: dict[str, tuple[str, ...]]) -> None:
    results = {}
    for task in tasks:
        for label, method in methods.items():
            results[task, label] = means(kept(*data, *method, f"task={task}", f"dataset.limit={images}"), images)
            success = f", {results[task, label]['success']:.0%} solved" if task == "phase_retrieval" else ""
            print(f"{task:15} {label:12} {describe(results[task, label])}{success}", flush=True)
    for label in methods if set(MAIN_TASKS) <= set(tasks) else ():
        psnr, lpips = (fmean(results[task, label][metric] for task in MAIN_TASKS) for metric in ("psnr", "lpips"))
        print(f"{'mean of four':15} {label:12} {psnr:.2f} dB / {lpips:.3f}")


QUALITY = ("schedule=quality",)
PARTS = {
    "fast": (32, ALL_TASKS, {"stand-in": STAND_IN, "fast": ()}),
    "draft": (32, MAIN_TASKS[:3], {"draft": ("schedule=draft",)}),
    "quality": (32, MAIN_TASKS, {"quality": QUALITY}),
    "ode": (4, MAIN_TASKS, {"ODE": (*STAND_IN, "denoiser=acdc_ode")}),
    "phase": (32, ("phase_retrieval",), {"stand-in": STAND_IN, "fast": (), "quality": QUALITY}),
    "paper": (32, ALL_TASKS, {"paper": STAND_IN[:1]}),
    "convergent": (8, ("gaussian_blur", "hdr"), {"stand-in": STAND_IN, "convergent": ("schedule=convergent",)}),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a directory of 100 CIFAR-10 images; by default the test set's first")
    affordable = [part for part in PARTS if part != "paper" or DEVICE.type == "cuda"]  # hours on a CPU
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=affordable)
    arguments = parser.parse_args()
    path = [make_text_override("dataset.path", arguments.data)] if arguments.data else []
    for part in arguments.parts:
        print(f"{part}: {PARTS[part][0]} CIFAR-10 images, from the 51st on")
        table(("+experiment=cifar10", "dataset.start=50", *path), *PARTS[part])
