"""Is a result ever worse than its input? Random images, sizes, tasks, noises, sensor defects and model errors."""

import argparse
import io
import warnings
from pathlib import Path

import numpy as np
import pandas
import scipy.ndimage
import scipy.signal
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio as psnr

import acdc_exp
from acdc_exp.data import datasets
from acdc_exp.data.images import to_pillow
from acdc_exp.operators.psf import sample_motion_kernel

TASKS = {"denoise": 0.25, "sr": 0.25, "gaussian_blur": 0.22, "motion_blur": 0.22, "inpaint_box": 0.06}
FILTERS = ("BICUBIC", "BOX", "BILINEAR", "LANCZOS", "NEAREST")
NOISES = ("none", "white", "coloured", "photons", "uneven")
FORMATS = ("png", "png", "jpeg", "webp")
DEFECTS = {"none": 0.4, "impulses": 0.12, "banding": 0.12, "nan": 0.08, "lights": 0.12, "wrong_psf": 0.16}
ALLOWED_LOSS = 0.1


def sample_crop(images: list[Image.Image], rng: np.random.Generator) -> np.ndarray:
    image = images[rng.integers(len(images))].convert("L" if rng.uniform() < 0.25 else "RGB")
    height, width = np.minimum(12 * rng.integers(5, 19, 2), np.array(image.size[::-1]) // 12 * 12)
    top, left = rng.integers(image.height - height + 1), rng.integers(image.width - width + 1)
    return np.atleast_3d(image)[top : top + height, left : left + width]


def convert_to_pillow(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels.round().clip(0, 255).astype("uint8").squeeze())


def add_lights(scene: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A night scene, with small lights of up to five times white."""
    lights = (rng.random((*scene.shape[:2], 1)) < 3e-4) * rng.uniform(2, 5)
    return 0.5 * scene + 255 * scipy.ndimage.maximum_filter(lights, 3)


def apply_task(task: str, scene: np.ndarray, defect: str, rng: np.random.Generator) -> tuple:
    """The scene in the result's frame, its measurement, the user's options, and the error in those."""
    if task == "sr":
        factor, kind = int(rng.integers(2, 5)), rng.choice(FILTERS)
        size = scene.shape[1] // factor, len(scene) // factor
        small = convert_to_pillow(scene).resize(size, Image.Resampling[kind])
        return scene, np.atleast_3d(small), {"factor": factor}, kind.lower()
    gamma = 2.2 if defect == "lights" else 1
    light = scene.astype(float) ** gamma
    if task == "gaussian_blur":
        std, error = rng.uniform(0.8, 3), rng.choice([0.85, 1, 1.1])
        error = 1.33 if defect == "wrong_psf" else error
        blurred = scipy.ndimage.gaussian_filter(light, (std, std, 0)) ** (1 / gamma)
        return scene, blurred, {"std": round(std * error, 2)}, f"width ×{error}"
    if task == "motion_blur":
        size, error = 2 * int(rng.integers(3, 10)) + 1, rng.choice([0, 0.2, 0.4])
        kernel = scipy.ndimage.gaussian_filter(sample_motion_kernel(size, rng.uniform(0.3, 1), rng), 0.4)
        given = kernel * np.exp(error * rng.standard_normal(kernel.shape))
        given, cause = given + error / 40 * kernel.max() * rng.random(kernel.shape), f"kernel ±{error:.0%}"
        if defect == "wrong_psf":
            angle = 180 if size % 4 == 1 else 15
            given, cause = scipy.ndimage.rotate(given, angle, reshape=False, order=1), f"turned by {angle}°"
        blurred = scipy.signal.fftconvolve(light, kernel[..., None], "valid", (0, 1)).clip(0) ** (1 / gamma)
        return scene[2 * (slice(size // 2, -(size // 2)),)], blurred, {"kernel": given}, cause
    if task == "inpaint_box":
        hole = np.zeros(scene.shape[:2], bool)
        hole[rng.integers(len(hole) - 8) :][: rng.integers(1, 8)] = True
        return scene, np.where(hole[..., None], 255, scene), {"mask": hole}, "none"
    return scene, scene, {}, "none"


def add_noise(clean: np.ndarray, kind: str, rng: np.random.Generator) -> np.ndarray:
    std, white = 2 * 10 ** rng.uniform(), rng.standard_normal(clean.shape)
    if kind == "photons":
        return rng.poisson(clean.clip(0) * 128 / std**2) * std**2 / 128
    if kind == "coloured":
        white = scipy.ndimage.gaussian_filter(white, (*2 * [rng.uniform(0.5, 1.2)], rng.uniform(0, 1)))
        white /= white.std()
    gain = np.linspace(0.3, 1.7, clean.shape[1])[:, None] if kind == "uneven" else kind != "none"
    return clean + std * gain * white


def add_defect(pixels: np.ndarray, defect: str, rng: np.random.Generator) -> np.ndarray:
    if defect == "impulses":
        is_hit = rng.random((*pixels.shape[:2], 1)) < 10 ** rng.uniform(-3, -1.3)
        return np.where(is_hit, 255 * rng.integers(2, size=is_hit.shape), pixels)
    return pixels + rng.normal(0, rng.uniform(2, 8), (len(pixels), 1, 1)) if defect == "banding" else pixels


def compress(pixels: np.ndarray, file_format: str, rng: np.random.Generator) -> Image.Image:
    """The decoded pixels alone, as if the image had been saved again as PNG."""
    image, file = convert_to_pillow(pixels), io.BytesIO()
    image.save(file, file_format, quality=int(rng.integers(60, 96)))
    return Image.open(file).convert(image.mode)


def run_trial(images: list[Image.Image], seed: int, prior: object, has_defects: bool = True) -> dict:
    rng, defect_rng = np.random.default_rng(seed), np.random.default_rng([seed, 1])
    task = str(rng.choice(list(TASKS), p=list(TASKS.values())))
    defect = str(defect_rng.choice(list(DEFECTS), p=list(DEFECTS.values()))) if has_defects else "none"
    defect = "none" if defect in ("lights", "wrong_psf") and "blur" not in task else defect
    scene = sample_crop(images, rng)
    scene, clean, options, error = apply_task(
        task, add_lights(scene, defect_rng) if defect == "lights" else scene, defect, rng
    )
    noise, file_format = rng.choice(NOISES[task == "denoise" :]), rng.choice(FORMATS)  # a clean image cannot gain
    image = compress(add_defect(add_noise(clean.astype(float), noise, rng), defect, defect_rng), file_format, rng)
    pixels = np.array(image)
    if defect == "nan":
        pixels = np.where(defect_rng.random(pixels.shape) < 0.01, np.nan, pixels)
    with warnings.catch_warnings(action="ignore"):
        after, result = acdc_exp.restore_image(pixels, task, prior=prior, details=True, **options)
    before, after = np.atleast_3d(image.resize(scene.shape[1::-1], Image.Resampling.LANCZOS)), np.atleast_3d(after)
    before_psnr, after_psnr = (
        psnr(scene.clip(0, 255)[after == after], x[after == after], data_range=255) for x in (before, after)
    )
    result = result[0] if isinstance(result, list) else result
    case = {"seed": seed, "task": task, "size": scene.shape, "noise": noise, "format": file_format, "defect": defect}
    scores = {"noise_255": 127.5 * result.noise_std, "gain": after_psnr - before_psnr, "nfe": result.cost["nfe"]}
    return case | {"error": error, "mismatch": result.doubt is not None} | scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--no-defects", action="store_true")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Inputs have mismatched dtype")
    images = [to_pillow(source.read()) for source in datasets.folder(arguments.photographs)[:100]]
    seeds, prior = range(arguments.first_seed, arguments.first_seed + arguments.trials), acdc_exp.load_prior()
    table = pandas.DataFrame([run_trial(images, seed, prior, not arguments.no_defects) for seed in seeds])
    for key in ("task", "defect"):
        print(table.groupby(key).agg({"gain": ["count", "mean", "min"], "mismatch": "sum"}).round(2).to_string())
    worse = table[table.gain < -ALLOWED_LOSS]
    print(f"{len(worse)} of {len(table)} results are more than {ALLOWED_LOSS} dB below their input")
    if len(worse):
        print(worse.round(2).to_string(index=False))
