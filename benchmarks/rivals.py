"""Our time beside that of DPIR with DRUNet and of the bm3d package, in one run and in fp32."""

import argparse
from pathlib import Path

import numpy as np
import torch
from common import DEVICE, load, stopwatch
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio as psnr

import acdc_exp
from acdc_exp.data import datasets
from acdc_exp.operators.circular import CircularConvolution
from acdc_exp.priors.drunet import Drunet


def compare_with_dpir() -> None:
    """DRUNet's weights are random, which takes the same time."""
    x = load(datasets.demo()[:1], 256)[1].to(DEVICE)
    operator = CircularConvolution(x.shape, torch.ones(9, 9) / 81).to(DEVICE)
    ours, drunet = acdc_exp.load_prior(device=DEVICE, precision="fp32"), Drunet().move_to_device(DEVICE, torch.float32)
    seconds = [
        min(acdc_exp.solve(operator(x), operator, 0.06, **method).cost["seconds"] for _ in range(repeats))
        for repeats, method in ((5, {"prior": ours}), (2, {"prior": drunet, "baseline": "dpir"}))
    ]
    print(
        f"deblurring 256×256: ours {seconds[0]:.2f} s, DPIR with DRUNet {seconds[1]:.1f} s: "
        f"{seconds[1] / seconds[0]:.1f}×"
    )


def compare_with_bm3d(directory: Path, count: int) -> None:
    """bm3d is not free for commercial use, so it is no dependency. It is given the true noise std."""
    import bm3d

    profile = bm3d.BM3DProfile()
    profile.num_threads = torch.get_num_threads()  # it would take every core
    prior, times, scores = acdc_exp.load_prior(device=DEVICE, precision="fp32"), ([], []), []
    for file in sorted((directory / "noisy").iterdir())[:count]:
        noisy, truth = (np.array(Image.open(directory / kind / file.name)) for kind in ("noisy", "truth"))
        with stopwatch(times[0]):
            ours = acdc_exp.restore_image(noisy, "denoise", prior=prior)
        with stopwatch(times[1]):
            theirs = 255 * bm3d.bm3d_rgb(noisy / 255, np.std(noisy / 255 - truth / 255), profile)
        scores.append([psnr(truth, x.clip(0, 255).astype(float), data_range=255) for x in (ours, theirs)])
    (ours, theirs), seconds = np.mean(scores, 0), np.median(times, 1)
    print(
        f"ours {ours:.2f} dB in {seconds[0]:.2f} s, bm3d {theirs:.2f} dB in {seconds[1]:.1f} s: "
        f"{seconds[1] / seconds[0]:.1f}×"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cc15", type=Path, help="a directory with noisy/ and truth/; needs `pip install bm3d`")
    parser.add_argument("--images", type=int, default=15)
    arguments = parser.parse_args()
    compare_with_dpir()
    if arguments.cc15:
        compare_with_bm3d(arguments.cc15, arguments.images)
