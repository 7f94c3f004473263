"""What a run measured, in words."""

from collections.abc import Sequence
from pathlib import Path

from acdc_exp.config.provenance import SOURCE_KEY
from acdc_exp.config.settings import Settings, without

TASK_NAMES = {
    "sr": "super-resolution",
    "gaussian_blur": "Gaussian blur",
    "motion_blur": "motion blur",
    "circular_blur": "circular blur",
    "saturated_blur": "saturated blur",
    "nonlinear_blur": "nonlinear blur",
    "inpaint_box": "box inpainting",
    "inpaint_random": "random inpainting",
    "phase_retrieval": "phase retrieval",
    "compression_quantization": "quantised sensing",
    "denoise": "denoising",
    "hdr": "HDR",
    "ct": "CT",
    "mri": "MRI",
}
NOISE_KEYS = ("noise_std", "photons", "correlation", "jpeg_quality")
DATASET_NAMES = {"ffhq": "FFHQ", "imagenet": "ImageNet", "cifar10": "CIFAR-10", "mnist": "MNIST", "ct": "CT slices"}
REPLACED = {"kernel": ("kernel_size", "intensity", "std"), "mask": ("side", "margin", "missing")}  # by a file


def _describe_task(task: Settings, files: dict[str, str]) -> str:
    unused = [key for file, keys in REPLACED.items() if task.get(file) for key in keys]
    values = without(task, "name", "_target_", SOURCE_KEY, "path", *NOISE_KEYS, *unused) | files
    details = [
        key if value is True else f"{key.replace('_', ' ')} {str(value)[:40]}"
        for key, value in values.items()
        if value is not None and value is not False
    ]
    return str(TASK_NAMES.get(task["name"], task["name"])) + (f" ({', '.join(details)})" if details else "")


def describe_measurement(manifest: Settings) -> dict[str, str]:
    """The task, the dataset and the noise of the run with this run.json."""
    identity = manifest["identity"]
    task, dataset = identity["task"], identity["dataset"]
    images = DATASET_NAMES.get(dataset["name"], str(dataset["name"]))
    if dataset["name"] in ("folder", "demo", "crops") and dataset.get("path"):
        images = Path(dataset["path"]).name
    images += f" at {dataset['size']} px" if dataset["size"] else ""
    images += f" without a border of {identity['crop']}" if identity.get("crop") else ""
    noise = f"noise σ = {task['noise_std']:.3g} ({127.5 * task['noise_std']:.3g} of 255)"
    noise += f", {task['photons']:g} photons" if task.get("photons") else ""
    noise += f", correlated over {task['correlation']:g} px" if task.get("correlation") else ""
    noise = f"JPEG quality {task['jpeg_quality']}" if task.get("jpeg_quality") else noise
    return {"task": _describe_task(task, manifest.get("files", {})), "dataset": images, "noise": noise}


def describe_seeds(seeds: Sequence[int]) -> str:
    return f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}"
