"""The built-in metrics, and users' metrics by their dotted names."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pkgutil import resolve_name

import numpy as np
from torch import Tensor

from acdc_exp.core.errors import UserError, get_first_line
from acdc_exp.core.tensors import psnr
from acdc_exp.metrics.distribution import compute_frechet_distance, compute_kernel_distance
from acdc_exp.metrics.pairwise import lpips, luma, ssim

HIGHEST, LOWEST = math.inf, -math.inf
NOMINAL_COVERAGE = math.erf(math.sqrt(2))  # of ±2 standard deviations


@dataclass(frozen=True)
class Metric:
    """A per-image metric has `function`. A set metric has `distance`, between the features of `network`."""

    heading: str
    optimum: float | None  # HIGHEST, LOWEST or a target value; None: not ranked
    number_format: str = ".3f"
    function: Callable[[Tensor, Tensor], Tensor] | None = None
    min_size: int = 1  # of an image's height and width, in pixels
    network: str | None = None
    distance: Callable[[np.ndarray, np.ndarray], float] | None = None


SELECTABLE_METRICS = {
    "psnr": Metric("PSNR", HIGHEST, ".2f", psnr),
    "psnr_y": Metric("PSNR-Y", HIGHEST, ".2f", lambda x, y: psnr(luma(x), luma(y))),
    "ssim": Metric("SSIM", HIGHEST, function=ssim, min_size=11),
    "ssim_y": Metric("SSIM-Y", HIGHEST, function=lambda x, y: ssim(luma(x), luma(y)), min_size=11),
    "lpips": Metric("LPIPS", LOWEST, function=lpips, min_size=16),
    "lpips_vgg": Metric("LPIPS-VGG", LOWEST, function=partial(lpips, average_pooling=False), min_size=16),
    "fid": Metric("FID", LOWEST, ".1f", network="inception", distance=compute_frechet_distance),
    "kid": Metric("KID", LOWEST, ".4f", network="inception", distance=compute_kernel_distance),
    "fd_dino": Metric("FD-DINO", LOWEST, ".1f", network="dino", distance=compute_frechet_distance),
    "residual": Metric("Residual", None, ".4f"),  # the ground truth's is the noise level, so lower is not better
}
METRICS = SELECTABLE_METRICS | {  # which a task, `uncertainty` or `samples` adds
    "psnr_turned": Metric("PSNR (180°)", HIGHEST, ".2f"),
    "success": Metric("Success", HIGHEST, ".2f"),
    "coverage": Metric("Coverage", NOMINAL_COVERAGE),
    "crps": Metric("CRPS", LOWEST, ".4f"),
    "diversity": Metric("Diversity", None, ".4f"),
    "kernel_similarity": Metric("Kernel similarity", HIGHEST),
}


def describe_plugin(name: str, higher_is_better: bool | None, magnitude: float = 1) -> Metric:
    """How to rank the user's metric `name`, and to print a value of this `magnitude` with four significant digits."""
    optimum = None if higher_is_better is None else HIGHEST if higher_is_better else LOWEST
    exponent = math.floor(math.log10(magnitude)) if 0 < magnitude < math.inf else 0
    return Metric(name.rpartition(".")[2], optimum, f".{max(3 - exponent, 0)}f")


def load_metric(name: str) -> Metric:
    """A built-in metric, or `module.function`, which is ranked if it has the attribute `higher_is_better`."""
    if name in SELECTABLE_METRICS:
        return SELECTABLE_METRICS[name]
    if "." not in name:
        raise UserError(f"metrics={name} does not exist; use module.function, or {', '.join(SELECTABLE_METRICS)}")
    try:
        function = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"cannot import metrics={name}: {get_first_line(error)}") from error
    if not callable(function):
        raise UserError(f"metrics={name} is not callable; name a function of (images, truths)")
    return replace(describe_plugin(name, getattr(function, "higher_is_better", None)), function=function)
