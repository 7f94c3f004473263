"""Inputs with the defects of real sensors, beside the score of a classical method on each."""

import argparse
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile
import torch
from PIL import Image

import acdc_exp
from acdc_exp.core.registration import align_image

Scores = Iterator[tuple[str, float, float]]  # a name, our value and the reference's


def read_array(path: Path) -> np.ndarray:
    readers = {".npy": np.load, ".npz": np.load, ".tif": tifffile.imread}
    return readers.get(path.suffix, lambda path: np.array(Image.open(path)))(path)


def compute_rms(difference: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(difference, dtype=float))))


def compute_psnr(image: np.ndarray, truth: np.ndarray, peak: float = 255) -> float:
    return 20 * np.log10(peak / compute_rms(image.astype(float) - truth))


def restore_case(directory: Path, task: str = "denoise", **options) -> tuple[np.ndarray, np.ndarray]:
    """The result and the ground truth."""
    image = acdc_exp.restore_image(next(directory.glob("input.*")), task, **options)
    return image, read_array(next(directory.glob("truth.*")))


def score_denoising(root: Path) -> Scores:
    for name, reference in (("hot_pixels", 41.5), ("salt_and_pepper", 32.8), ("banding", 37.8), ("jpeg", 29.2)):
        yield name, compute_psnr(*restore_case(root / name)), reference
    image, truth = restore_case(root / "hot_pixels_16bit")
    yield "hot_pixels_16bit", compute_psnr(image[~truth["hot"]], truth["truth"][~truth["hot"]], 80), 33.2
    image, truth = restore_case(root / "nan_pixels")
    yield "nan_pixels", compute_psnr(image[np.isfinite(image)], truth[np.isfinite(image)], 40), 32.0


def score_channels(root: Path) -> Scores:
    for name, channel, reference in (("three_channels", 2, 31.2), ("four_channels", 0, 43.4)):
        image, truth = (array[..., channel] for array in restore_case(root / name))
        yield name, compute_psnr(image, truth, np.ptp(truth)), reference


def score_stars(root: Path) -> Scores:
    image, truth = restore_case(root / "stars")
    rows, columns = np.indices(image.shape)
    distances = np.stack([np.hypot(rows - row, columns - column) for row, column in truth["positions"]])
    yield "stars, RMS of the sky", compute_rms((image - truth["truth"])[distances.min(0) > 8]), 4.3
    error = restore_case(root / "stars", "gaussian_blur", kernel=root / "stars" / "psf.npy")[0] - truth["sharp"]
    yield "stars, RMS after deconvolution", compute_rms(error), 314
    ratios = (1 + (error * (distances <= 4)).sum((1, 2)) / truth["fluxes"])[truth["fluxes"].argsort()]
    yield "stars, flux ratio of the faintest quarter", np.median(ratios[:25]), 1.05
    yield "stars, flux ratio of the brightest quarter", np.median(ratios[-25:]), 1


def score_known_blur(root: Path) -> Scores:
    for name, reference in (("night_shake", 26.4), ("text", 17.0)):
        yield (
            name,
            compute_psnr(*restore_case(root / name, "motion_blur", kernel=root / name / "kernel.npy")),
            reference,
        )


def score_blind(root: Path) -> Scores:
    """At the best shift, without a border of 15 pixels."""
    for name, reference in (("night_shake", 26.4), ("text", 17.0)):
        arrays = restore_case(root / name, "motion_blur")
        image, truth = (torch.from_numpy(np.atleast_3d(array) / 127.5 - 1).float().permute(2, 0, 1) for array in arrays)
        image, truth = (x[:, 15:-15, 15:-15].numpy() for x in (align_image(image, truth, 15), truth))
        yield f"{name}, blind", compute_psnr(image, truth, 2), reference


def score_volume(root: Path) -> Scores:
    image, truth = restore_case(root / "z_stack", "gaussian_blur", kernel=root / "z_stack" / "psf.tif")
    yield "z_stack", compute_psnr(image, truth, np.ptp(truth)), 30.3


GROUPS = {
    "denoising": score_denoising,
    "channels": score_channels,
    "stars": score_stars,
    "known_blur": score_known_blur,
    "blind": score_blind,
    "volume": score_volume,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds a directory for each case, with input.* and truth.*")
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS)}; by default all")
    arguments = parser.parse_args()
    warnings.simplefilter("always", UserWarning)
    for group in arguments.groups or GROUPS:
        start = time.process_time()
        for case, value, reference in GROUPS[group](arguments.data):
            print(f"{case}: {value:.2f} (reference {reference}), {time.process_time() - start:.1f} s", flush=True)
            start = time.process_time()
