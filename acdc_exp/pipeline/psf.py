"""Estimating a blur task's PSF, and counting what that costs."""

import time
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from acdc_exp.core.devices import DTYPES, choose_precision
from acdc_exp.priors.base import Prior
from acdc_exp.priors.checkpoint import load_trained
from acdc_exp.priors.wrappers import wrap_prior
from acdc_exp.tasks.deblurring import Blur


class PsfEstimate(NamedTuple):
    kernel: Tensor | None  # None: no blur explains y better than none
    cost: dict[str, float]


@cache
def _load_bundled_prior() -> Prior:
    device = torch.device("cpu")
    return load_trained().move_to_device(device, DTYPES[choose_precision("auto", device)])


def estimate_psf(task: Blur, y: Tensor, noise_std: float) -> PsfEstimate:
    """From y (1, C, H, W), with the bundled prior whatever the method, so that all methods get the same PSF."""
    prior, start = wrap_prior(_load_bundled_prior()), time.perf_counter()
    kernel = task.estimate_kernel(y, noise_std, prior)
    return PsfEstimate(kernel, {"nfe": prior.nfe, "seconds": time.perf_counter() - start})


def measure_psf_width(kernel: Tensor) -> float:
    """The std of an isotropic Gaussian with the same second moment, in pixels."""
    squares = [(torch.arange(size) - (size - 1) / 2).square() for size in kernel.shape]
    return float((kernel.sum(1) @ squares[0] + kernel.sum(0) @ squares[1]) / 2) ** 0.5
