"""Simulated camera and microscope noise, with a spectrum and gain that have the errors of an estimate."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from acdc_exp.core.spectra import (
    apply_fft_filter,
    compute_band_powers,
    convert_opponent,
    get_radial_frequencies,
    pool_luma_chroma,
    unfold_blocks,
)
from acdc_exp.core.tensors import apply_gaussian_filter
from acdc_exp.data.jpeg import compress_jpeg
from acdc_exp.likelihoods.structured import MIN_GAIN, PILOT_BLUR
from acdc_exp.training.problems import Rng, sample_log_uniform

SPECTRUM_ERROR = (0.25, 0.17, 0.12, 0.1, 0.1, 0.1)  # in each band: low frequencies are the hardest to estimate


def sample_camera_scene(clean: Tensor, rng: Rng) -> Tensor:
    """At full resolution, real images are blurrier than downscaled photographs, and often dark."""
    if rng.uniform() < 0.7:
        clean = apply_gaussian_filter(clean, sample_log_uniform(rng, 0.4, 1.5 if clean.shape[1] == 3 else 2.5))
    if rng.uniform() < 0.5:
        intensity = ((clean + 1) / 2).clamp(0, 1) ** rng.uniform(1, 2 if clean.shape[1] == 3 else 4)
        if clean.shape[1] == 1 and rng.uniform() < 0.5:  # a specimen on an empty background
            intensity = (intensity - intensity.quantile(rng.uniform(0, 0.7))).clamp(min=0)
        clean = 2 * (sample_log_uniform(rng, 0.3, 1) * intensity + rng.uniform(0, 0.06)) - 1
    return clean.clamp(-1, 1)


def _sample_spectrum(channels: int, size: tuple[int, int], rng: Rng) -> Tensor:
    frequencies = get_radial_frequencies(*size)

    def sample_lowpass(corner: float) -> Tensor:
        rolloff = (1 + (frequencies / corner) ** 2) ** -sample_log_uniform(rng, 0.3, 4)
        floor, low_frequency_weight = sample_log_uniform(rng, 0.01, 0.3), rng.uniform(0, 0.03) * rng.integers(2)
        return rolloff + floor + low_frequency_weight / (frequencies + 0.015) * rolloff

    if rng.uniform() < (0.15 if channels == 3 else 0.5):
        return torch.ones(channels, 1, 1) + rng.uniform(0, 0.015) * rng.integers(2) / (frequencies + 0.015)
    corner = sample_log_uniform(rng, 0.12, 0.7)
    colour = sample_log_uniform(rng, 0.2, 1.6) * sample_lowpass(corner * sample_log_uniform(rng, 0.15, 1))
    spectrum = torch.stack([sample_lowpass(corner), colour, colour * sample_log_uniform(rng, 0.5, 1.3)])[:channels]
    if rng.uniform() < 0.15:  # each channel's own noise, blurred
        spectrum = ((-((frequencies / corner / 0.6) ** 2)).exp() + 0.01).expand_as(spectrum)
    return spectrum / spectrum[0].square().mean().sqrt()


class NoiseLevelFunction(NamedTuple):
    """The noise std's dependence on intensity and position."""

    photon_floor: float | None  # read noise variance over shot noise variance at white; None: use `log_gain_knots`
    log_gain_knots: np.ndarray
    spatial_gain: Tensor
    black_level: float

    def compute_intensity_gain(self, x: Tensor) -> Tensor:
        intensity = ((x + 1) / 2).clamp(0, 1)
        if self.photon_floor is not None:
            signal = (intensity - self.black_level).clamp(min=0)
            return ((signal + self.photon_floor) / (0.2 + self.photon_floor)).sqrt()
        return torch.from_numpy(np.exp(np.interp(intensity, (0, 0.1, 0.3, 0.6, 1), self.log_gain_knots))).float()

    def compute_gain(self, x: Tensor) -> Tensor:
        return self.spatial_gain * self.compute_intensity_gain(x)


def sample_camera_noise(clean: Tensor, rng: Rng, log_gain_std: float) -> tuple[Tensor, NoiseLevelFunction]:
    """Noise for `clean` (1, C, H, W) in [-1, 1]. `log_gain_std` is the std of the log noise std across the frame."""
    _, channels, height, width = clean.shape
    is_photon_limited = rng.uniform() < (0.15 if channels == 3 else 0.6)
    noise_std = sample_log_uniform(rng, 0.008, 0.25)
    knots = torch.from_numpy(rng.normal(0, log_gain_std, (1, 1, *rng.integers(1, 4, 2)))).float()
    spatial_gain = F.interpolate(knots - knots.mean(), (height, width), mode="bilinear", align_corners=True).exp()
    log_gain_knots = rng.normal(0, max(rng.uniform(-0.15, 0.5), 0), 5)
    black_level = float(clean.min() + 1) / 2 * (rng.uniform() < 0.6)
    photon_floor = sample_log_uniform(rng, 1e-4, 0.3) if is_photon_limited else None
    level_function = NoiseLevelFunction(photon_floor, log_gain_knots, spatial_gain, black_level)
    white = rng.standard_normal(clean.shape, np.float32)
    if is_photon_limited:
        variance = level_function.compute_intensity_gain(clean).square().numpy()
        counts = variance * sample_log_uniform(rng, 0.1, 0.8) / noise_std**2
        white = (rng.gamma(rng.poisson(counts) * 4, 1 / 4) - counts) / np.sqrt(1.25 * counts)  # a photomultiplier's
    spectrum = _sample_spectrum(1 if is_photon_limited else channels, (height, width), rng)
    filtered = apply_fft_filter(convert_opponent(torch.from_numpy(white).float()), spectrum)
    return noise_std * level_function.compute_gain(clean) * convert_opponent(filtered, inverse=True), level_function


def encode_and_decode(x: Tensor, jpeg: tuple[int, int] | None) -> Tensor:
    """Quantise `x` (1, C, H, W) to 8 bits, or compress it with `jpeg`, a quality and a chroma subsampling code."""
    return ((x.clamp(-1, 1) + 1) * 127.5).round() / 127.5 - 1 if jpeg is None else compress_jpeg(x[0], *jpeg)[None]


def sample_jpeg_settings(rng: Rng, probability: float, min_quality: int) -> tuple[int, int] | None:
    return (int(rng.integers(min_quality, 99)), int(rng.integers(3))) if rng.uniform() < probability else None


def sample_noisy_example(clean: Tensor, rng: Rng) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """From `clean` (1, C, H, W): the ground truth, the noisy image, its noise std (1, 2, bands) and its gain."""
    is_false_positive = rng.uniform() < 0.07  # texture that the estimator mistakes for noise
    clean = clean if is_false_positive else sample_camera_scene(clean, rng)
    noise, level_function = sample_camera_noise(clean, rng, rng.uniform(0, 0.4) * (rng.uniform() < 0.3))
    noisy = encode_and_decode(clean + noise, sample_jpeg_settings(rng, 0.5 if clean.shape[1] == 3 else 0.1, 70))
    gain = level_function.compute_gain(apply_gaussian_filter(noisy, PILOT_BLUR)) ** rng.uniform(0.6, 1.1)
    gain = (gain / gain.square().mean().sqrt()).clamp(min=MIN_GAIN)
    powers = compute_band_powers(unfold_blocks(convert_opponent((noisy - clean) / gain)))
    bands = pool_luma_chroma(powers.mean((2, 3))).sqrt()
    bands *= torch.from_numpy(np.exp(rng.normal(0, 0.1) + rng.normal(0, SPECTRUM_ERROR, bands.shape))).float()
    return clean, clean.lerp(noisy, rng.uniform()) if is_false_positive else noisy, bands, gain
