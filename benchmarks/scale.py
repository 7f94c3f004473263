"""How time and memory grow, through the command line. Each figure is a ratio within this run (Linux)."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image

from acdc_exp.operators.psf import sample_motion_kernel

THROUGH_PYTHON = """
import sys, numpy, PIL.Image, torch, acdc_exp, acdc_exp.operators
y = torch.from_numpy(numpy.array(PIL.Image.open(sys.argv[1]))).permute(2, 0, 1)[None] / 127.5 - 1
acdc_exp.restore(y, acdc_exp.operators.GaussianBlur(y.shape, 3, 61))
"""


def acdc(*words: str) -> tuple[float, float]:
    return python("-m", "acdc_exp", *words)


def python(*words: str) -> tuple[float, float]:
    """Seconds, and peak memory in GB."""
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: python {' '.join(words)}")
    return time.perf_counter() - began, usage.ru_maxrss / 1e6


def thumbnails(count: int) -> str:
    directory, photograph, rng = Path(f"images{count}"), skimage.data.astronaut(), np.random.default_rng(0)
    directory.mkdir(exist_ok=True)
    for index, (top, left) in enumerate(rng.integers(480, size=(count, 2))):
        Image.fromarray(photograph[top : top + 32, left : left + 32]).save(directory / f"{index:05}.png")
    return f"dataset.path={directory}"


def compare(label: str, sizes: tuple[int, int], words) -> None:
    (small_time, small_memory), (time, memory) = (acdc(*words(size), f"out={label}{size}") for size in sizes)
    print(f"{label}, {sizes[0]} and {sizes[1]} images: {small_time:.1f} and {time:.1f} s; ", end="")
    print(f"{small_memory:.2f} and {memory:.2f} GB ({memory / small_memory:.2f}×)", flush=True)


def evaluation() -> None:
    compare("eval", (100, 1000), lambda count: ("dataset=folder", thumbnails(count), "prior=compact", "sizes=px32"))


def training() -> None:
    def words(count: int) -> tuple[str, ...]:
        (directory := Path(f"photographs{count}")).mkdir()
        Image.fromarray(skimage.data.coffee()).save(directory / "0.jpg")
        for index in range(1, count):
            (directory / f"{index}.jpg").hardlink_to(directory / "0.jpg")
        return "mode=train", "dataset=folder", f"dataset.path={directory}", "train.steps=40"

    compare("train", (400, 40_000), words)


def reporting() -> None:
    """1000 copies of a real run's tables, as 50 settings of 20 methods."""
    acdc("dataset=folder", thumbnails(100), "prior=compact", "sizes=px32", "out=model")
    manifest = json.loads(Path("model/run.json").read_text())
    for index in range(1000):
        manifest["identity"]["seed"], manifest["identity"]["schedule"]["rho"] = divmod(index, 20)
        (directory := Path("runs", str(index))).mkdir(parents=True)
        (directory / "run.json").write_text(json.dumps(manifest))
        shutil.copy("model/metrics.csv", directory)
    print("report on 1000 runs of 100 images: {:.1f} s, {:.2f} GB".format(*acdc("mode=report", "input=runs")))


def restoring(megapixels: list[float], task: str) -> None:
    np.save("kernel.npy", sample_motion_kernel(21, 0.5, np.random.default_rng(0)))
    known_blur = {"motion_blur": ["task.kernel=kernel.npy"], "gaussian_blur": ["task.std=3"]}
    words, first = [f"task={task}", *known_blur.get(task, [])], None
    for size in megapixels:
        height = round((size * 1e6 / 1.5) ** 0.5)
        Image.fromarray(skimage.data.coffee()).resize((round(1.5 * height), height)).save("large.jpg", quality=90)
        seconds, memory = acdc("mode=restore", *words, "input=large.jpg", f"out=restored{size}")
        first = first or seconds / size
        print(
            f"{task}, {size:g} MP: {seconds:.0f} s ({seconds / size / first:.2f}× per pixel), {memory:.2f} GB",
            flush=True,
        )


def modes() -> None:
    """Each mode on a small and a large photograph, against the time that importing PyTorch takes."""
    floor = python("-c", "import torch")[0]
    for side in (96, 960):
        file, out = f"retina{side}/a.png", f"out=runs{side}/"
        Path(file).parent.mkdir()
        for name, turn in (("a", 0), ("b", 90)):
            Image.fromarray(skimage.data.retina()).resize((side, side)).rotate(turn).save(f"retina{side}/{name}.png")
        data = "dataset=folder", f"dataset.path=retina{side}", "prior=compact"
        jobs = {
            "eval": (acdc, *data, "dataset.limit=1", out + "eval"),
            "restore": (acdc, "mode=restore", "task=gaussian_blur", "task.std=3", f"input={file}", out + "restore"),
            "acdc_exp.restore": (python, "-c", THROUGH_PYTHON, file),
            "train": (acdc, "mode=train", *data, "train.steps=20", out + "train"),
            "diagnose": (acdc, "mode=diagnose", *data, "diagnose.pairs=4", "diagnose.probes=1", out + "diagnose"),
            "report": (acdc, "mode=report", f"input=runs{side}", f"out=report{side}"),
        }
        for label, (run, *words) in jobs.items():
            seconds, memory = run(*words)
            print(
                f"{label}, {side} px: {seconds:.1f} s ({seconds / floor:.1f}× the import), {memory:.2f} GB", flush=True
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["modes", "eval", "train", "report", "restore"])
    parser.add_argument("--megapixels", type=float, nargs="+", default=[1, 10, 24])
    parser.add_argument("--task", default="gaussian_blur")
    arguments = parser.parse_args()
    parts = {"modes": modes, "eval": evaluation, "train": training, "report": reporting}
    parts["restore"] = lambda: restoring(arguments.megapixels, arguments.task)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for part in arguments.parts:
            parts[part]()
