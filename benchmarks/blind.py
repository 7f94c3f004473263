"""Blind deblurring against deblurring with the true kernel."""

import argparse
import time
import warnings
from itertools import cycle
from pathlib import Path

import numpy as np
import scipy.ndimage
import skimage.data
import torch
from PIL import Image

from acdc_exp import restore_image
from acdc_exp.core.registration import align_image, translate_image
from acdc_exp.core.tensors import psnr
from acdc_exp.data import datasets
from acdc_exp.data.images import from_integers

RNG = np.random.default_rng(0)


def add_noise(pixels: np.ndarray) -> np.ndarray:
    return (pixels + 2.55 * RNG.standard_normal(pixels.shape)).round().clip(0, 255).astype("uint8")


def translate_by_splines(image: torch.Tensor, down: float, right: float) -> torch.Tensor:
    shift = (0,) * (image.ndim - 2) + (down, right)
    return torch.from_numpy(scipy.ndimage.shift(image.numpy(), shift, order=5, mode="reflect"))


def compute_subpixel_offset(kernel: np.ndarray) -> np.ndarray:
    """The fraction of a pixel by which the kernel moves an image. A blind method cannot identify it."""
    offset = np.array(scipy.ndimage.center_of_mass(kernel)) - np.array(kernel.shape) // 2
    return offset - offset.round()


def compute_scores(truth: np.ndarray, blurred: np.ndarray, task: str, **settings) -> list[float]:
    """PSNR at the best shift: input, blind, non-blind, and non-blind with the kernel's subpixel offset."""
    results = blurred, restore_image(blurred, task), restore_image(blurred, task, **settings)
    true, *images = (from_integers(x).pixels for x in (truth, *results))
    images.append(translate_by_splines(images[-1], *compute_subpixel_offset(settings.get("kernel", np.ones((1, 1))))))
    aligned = [
        align_image(image, true, 15, translate)
        for translate in (translate_image, translate_by_splines)
        for image in images
    ]
    return psnr(torch.stack(aligned)[..., 15:-15, 15:-15], true[None, :, 15:-15, 15:-15]).tolist()


def print_scores(label: str, rows: list[list[float]]) -> None:
    print(f"{label}: minimum gain {min(row[1] - row[0] for row in rows):+.2f} dB")
    for interpolation, means in zip(("bilinearly", "by splines"), np.mean(rows, 0).reshape(2, -1), strict=True):
        print(
            "  moved {}: input {:.2f}, blind {:.2f}, known {:.2f}, known and centred {:.2f}".format(
                interpolation, *means
            )
        )


def apply_motion_blur(truth: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    return add_noise(scipy.ndimage.convolve(truth.astype(float), kernel[..., None]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("kernels", type=Path, help="a directory of .npy files")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    truths = [source.levels() for source in datasets.folder(arguments.photographs)[:8]]
    kernels = list(map(np.load, sorted(arguments.kernels.glob("*.npy"))))
    print_scores(
        "motion",
        [compute_scores(x, apply_motion_blur(x, k), "motion_blur", kernel=k) for x, k in zip(truths, cycle(kernels))],
    )
    defocused = [
        (x, add_noise(scipy.ndimage.gaussian_filter(x.astype(float), (s, s, 0))), s)
        for x, s in zip(truths, cycle((0.8, 1.5, 2.5, 4)))
    ]
    print_scores("Gaussian", [compute_scores(x, y, "gaussian_blur", std=std) for x, y, std in defocused])
    for task in ("motion_blur", "gaussian_blur"):
        sharp_scores = [
            psnr(*(from_integers(a).pixels[None] for a in (restore_image(x, task), x))).item() for x in truths
        ]
        print(f"sharp photographs through {task}: at least {min(sharp_scores):.1f} dB", flush=True)
    large, seconds = (
        apply_motion_blur(np.array(Image.fromarray(skimage.data.coffee()).resize((1224, 816))), kernels[0]),
        [],
    )
    for settings in ({}, {"kernel": kernels[0]}):
        start_time = time.perf_counter()
        restore_image(large, "motion_blur", **settings)
        seconds.append(time.perf_counter() - start_time)
    print(f"one megapixel: {seconds[0]:.1f} s blind, {seconds[1]:.1f} s known: {seconds[0] / seconds[1]:.2f}×")
