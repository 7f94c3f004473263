"""MRI and CT on real scans, beside the classical methods. Each of those gets its best setting on the very scan."""

import argparse
import time
from pathlib import Path

import numpy as np
import scipy.ndimage
import skimage.transform

from acdc_exp import restore_image
from acdc_exp.data import datasets
from acdc_exp.data.scans import open_kspace, root_sum_of_squares


def compute_psnr(image: np.ndarray, truth: np.ndarray, inside: np.ndarray) -> float:
    return 10 * np.log10(truth.max() ** 2 / np.mean((image - truth)[inside] ** 2))


def compare_methods(label: str, score, baselines: dict[str, tuple[str, list]], measurement, task: str, **keys) -> None:
    start = time.perf_counter()
    ours = restore_image(measurement, task, **keys)
    line = f"{label}: default {score(ours):.2f} dB in {time.perf_counter() - start:.1f} s"
    for name, (key, values) in baselines.items():
        candidates = ({f"baseline.{key}": value} if key else {} for value in values)
        scores = [
            score(restore_image(measurement, task, baseline=name, settings=settings, **keys)) for settings in candidates
        ]
        line += f"; {name} {max(scores):.2f}" + f" ({key} {values[np.argmax(scores)]})" * bool(key)
    print(line, flush=True)


def benchmark_mri(file: Path) -> None:
    full = open_kspace(file).read(0).samples
    truth, columns, rng = root_sum_of_squares(full), np.arange(full.shape[2]), np.random.default_rng(0)
    head = scipy.ndimage.binary_fill_holes(
        scipy.ndimage.gaussian_filter(truth, 1.5) > 0.15 * np.percentile(truth, 99.5)
    )
    centre = abs(columns + 0.5 - len(columns) // 2) < 12
    masks = {
        "every fourth line": columns % 4 == 0,
        "every sixth": columns % 6 == 0,
        "random": rng.random(len(columns)) < 0.25,
    }
    baselines = {"first_guess": ("", [0]), "cg": ("steps", [5, 10, 20]), "tv": ("weight", [5, 10, 20])}
    y = full * (masks["every fourth line"] | centre)
    restore_image(y, "mri")  # loads the prior and chooses its kernels
    for label, mask in masks.items():
        compare_methods(label, lambda x: compute_psnr(abs(x), truth, head), baselines, full * (mask | centre), "mri")
    image, result = restore_image(y, "mri", uncertainty=True, details=True)
    print(f"±2 of the error map covers {(abs(abs(image) - truth) <= 2 * result.error[0, 0].numpy())[head].mean():.0%}")
    try:
        from sigpy.mri.app import EspiritCalib, L1WaveletRecon
    except ImportError:
        return print("pip install sigpy to time it too")
    for weight in (0.001, 0.002, 0.004):  # the first run also compiles
        start = time.perf_counter()
        image = L1WaveletRecon(y / truth.max(), EspiritCalib(y, show_pbar=False).run(), weight, show_pbar=False).run()
        print(
            f"SigPy at {weight}: {compute_psnr(abs(image) * truth.max(), truth, head):.2f} dB in "
            f"{time.perf_counter() - start:.1f} s"
        )


def _make_circular_mask(size: int) -> np.ndarray:
    return np.hypot(*np.indices((size, size)) - size / 2) < 0.45 * size


CT_BASELINES = {"fbp": ("cutoff", [0.3, 0.5, 1, None]), "tv": ("weight", [3, 10, 30])}


def benchmark_tooth(file: Path) -> None:
    truth = restore_image(file, "ct", binning=2, baseline="fbp")
    inside = np.broadcast_to(_make_circular_mask(truth.shape[1]), truth.shape)
    compare_methods(
        "every fourth view", lambda x: compute_psnr(x, truth, inside), CT_BASELINES, file, "ct", binning=2, every=4
    )


def benchmark_clinical(directory: Path) -> None:
    """scikit-image makes the sinograms, so their projector is not ours."""
    rng, inside = np.random.default_rng(0), _make_circular_mask(256)
    for source in datasets.folder(directory)[10::5]:
        truth = (source.read(256).pixels[0].numpy() + 1) * inside
        angles = np.sort(rng.uniform(0, 180, 40))
        sinogram = skimage.transform.radon(truth, angles)
        sinogram += 0.003 * sinogram.max() * rng.standard_normal(sinogram.shape)
        compare_methods(
            source.name,
            lambda x, truth=truth: compute_psnr(x, truth, inside),
            CT_BASELINES,
            sinogram,
            "ct",
            angles=angles,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mri", type=Path, help="fully sampled k-space")
    parser.add_argument("--tooth", type=Path, help="a Data Exchange file")
    parser.add_argument("--clinical", type=Path, help="a directory of CT slices")
    for name, path in vars(parser.parse_args()).items():
        if path:
            {"mri": benchmark_mri, "tooth": benchmark_tooth, "clinical": benchmark_clinical}[name](path)
