"""Synthetic motion-blurred photographs with known kernels, for training."""

from typing import NamedTuple

import numpy as np
import scipy.ndimage
import scipy.signal
import torch
from torch import Tensor

from acdc_exp.core.tensors import apply_gaussian_filter
from acdc_exp.operators.psf import sample_motion_kernel
from acdc_exp.training.problems import Rng, sample_log_uniform
from acdc_exp.training.real_noise import encode_and_decode, sample_jpeg_settings

TIME_STEPS, OVERSAMPLING = 600, 3  # of the exposure, and of the grid on which the trajectory is drawn
MAX_PSF_SIDE = 37


class BlurredExample(NamedTuple):
    scene: Tensor  # (1, 3, H, W), as is the image
    blurred: Tensor
    kernel: Tensor
    noise_std: float


def _sample_exposure_weights(rng: Rng) -> np.ndarray:
    """The weight of each time step. The camera also pauses, most often at the start or the end."""
    light = np.ones(TIME_STEPS)
    for step in (0, -1, *rng.integers(TIME_STEPS, size=2)):
        light[step] += TIME_STEPS * rng.exponential(0.1) * (rng.uniform() < 0.3)
    return light


def _sample_trajectory_psf(extent: float, rng: Rng) -> np.ndarray:
    """The velocity is a smooth Gaussian process with a drift; the trajectory spans `extent` pixels."""
    correlation_time = TIME_STEPS * sample_log_uniform(rng, 0.025, 0.3)
    velocity = scipy.ndimage.gaussian_filter1d(rng.standard_normal((2, 3 * TIME_STEPS)), correlation_time)[
        :, TIME_STEPS:-TIME_STEPS
    ]
    velocity = velocity / np.sqrt(np.mean(velocity**2)) + rng.normal(0, sample_log_uniform(rng, 0.1, 2), (2, 1))
    path = velocity.cumsum(1)
    path = (path - (path.max(1) + path.min(1))[:, None] / 2) * extent / np.ptp(path, axis=1).max()
    path += rng.uniform(-0.5, 0.5, (2, 1))
    side = 2 * int(extent / 2) + 7
    fine = np.histogramdd(
        path.T, OVERSAMPLING * side, 2 * [(-side / 2, side / 2)], weights=_sample_exposure_weights(rng)
    )[0]
    lens_std = sample_log_uniform(rng, 0.12, 0.7 if rng.uniform() < 0.9 else 1.6)
    return (
        scipy.ndimage.gaussian_filter(fine, OVERSAMPLING * lens_std)
        .reshape(side, OVERSAMPLING, side, OVERSAMPLING)
        .sum((1, 3))
    )


def sample_motion_psf(rng: Rng) -> Tensor:
    """A random kernel with an odd side of at most `MAX_PSF_SIDE`, which sums to 1."""
    extent = float(np.clip(np.exp(rng.normal(np.log(13), 0.5)), 2, MAX_PSF_SIDE - 7))
    is_smooth = rng.uniform() < 0.8
    values = (
        _sample_trajectory_psf(extent, rng)
        if is_smooth
        else sample_motion_kernel(2 * int(extent / 2) + 7, rng.uniform(), rng)
    )
    tap_noise = max(rng.uniform(-0.2, 0.25), 0)  # as a measured kernel has
    values = values * np.exp(rng.normal(0, tap_noise, values.shape))
    return torch.from_numpy(values / values.sum()).float()


def sample_blurred_example(photograph: Tensor, rng: Rng) -> BlurredExample:
    """Blur a `photograph` (1, 3, H, W) in [-1, 1] by valid convolution, and add noise and JPEG artefacts."""
    kernel, sharpening_std = sample_motion_psf(rng), rng.uniform(0.6, 1.2)
    sharpening = rng.uniform(0, 0.9) * (rng.uniform() < 0.5)  # as cameras and editors apply
    scene = (photograph + sharpening * (photograph - apply_gaussian_filter(photograph, sharpening_std))).clamp(-1, 1)
    gamma, exposure = 2.2 if rng.uniform() < 0.08 else 1, rng.uniform(1, 1.4) if rng.uniform() < 0.12 else 1
    light = exposure * ((scene + 1) / 2) ** gamma
    convolved = torch.from_numpy(scipy.signal.fftconvolve(light.numpy(), kernel.numpy()[None, None], "valid"))
    noise_std = float(np.exp(rng.normal(np.log(0.018), 0.6)).clip(0.005, 0.07))
    noise = noise_std * torch.from_numpy(rng.standard_normal(convolved.shape, np.float32))
    image = encode_and_decode(
        2 * convolved.clamp(min=0) ** (1 / gamma) - 1 + noise, sample_jpeg_settings(rng, 0.15, 75)
    )
    return BlurredExample(scene, image, kernel, noise_std)
