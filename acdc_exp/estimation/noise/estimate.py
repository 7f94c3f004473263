"""The noise of a measured image: its spectrum, its colour, and how it changes with brightness and place."""

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from acdc_exp.core.spectra import BLOCK, get_block_basis
from acdc_exp.core.tensors import pad_by_reflection
from acdc_exp.core.weights import load_bundled_network
from acdc_exp.estimation.noise.block_features import (
    MAX_BLOCKS,
    NOISE_FLOOR,
    BlockFeatures,
    choose_stride,
    compute_block_features,
    extract_blocks,
)
from acdc_exp.estimation.noise.network import NoiseEstimator, NoisePrediction
from acdc_exp.estimation.noise.white import estimate_std_from_differences, estimate_white_noise_std
from acdc_exp.likelihoods import EstimatedNoise, Likelihood, WhiteGaussian

ESTIMATOR_WEIGHTS = Path(__file__).with_name("estimator.safetensors")
MIN_BLOCKS = 4
PADDED_SIDE = BLOCK + BLOCK // 2  # a square of this side holds MIN_BLOCKS overlapping blocks
MIN_SIDE = 6  # reflection padding of a shorter side is periodic, and the network no longer recognises noise in it
MIN_WHITENESS = -2.0  # log-odds. Noise that is nearly white is best taken as white, whose level can be told exactly
LOG_STD_TOLERANCE = 0.15  # logarithms of levels that differ by less count as equal
CAMERA_GAIN = 1.5  # a camera smooths plain areas most, so that they understate its noise
LOG_STD_ERROR_SCALE = 0.9  # a prediction with this log-std error is shrunk to a third
# Multipliers of that error: for a thumbnail, for one that texture may fill, and for noise that a second test confirms.
SMALL_IMAGE_UNCERTAINTY, TEXTURE_UNCERTAINTY, CONFIRMED_UNCERTAINTY = 1.5, 8, 0.5
MIN_LOW_PASS_SLOPE, MAX_STATIONARY_DISPERSION = 1.0, 0.22  # in log std; no clean development crop passes both


class NoiseEstimate(NamedTuple):
    noise: Likelihood  # what a denoiser should remove
    error: float  # a level of white noise that covers it at middle frequencies, and compression's error too
    uncertainty_factor: float = 1.0  # the factor by which that may be wrong, either way, for want of pixels


@cache
def _load_noise_estimator() -> NoiseEstimator:
    return load_bundled_network(NoiseEstimator, ESTIMATOR_WEIGHTS, "noise estimator's")


def _select_valid_blocks(image: Tensor, known: Tensor | None, max_count: int) -> BlockFeatures:
    image = pad_by_reflection(image[None], PADDED_SIDE, PADDED_SIDE)[0]
    known = None if known is None else pad_by_reflection(known[None, None], PADDED_SIDE, PADDED_SIDE)[0, 0]
    stride = choose_stride(image[0].numel(), max_count)
    blocks = compute_block_features(image.cpu(), stride)
    return (
        blocks
        if known is None
        else BlockFeatures(*(part[extract_blocks(known.cpu()[None], stride).flatten(1).all(1)] for part in blocks))
    )


def _measure_overestimate(prediction: NoisePrediction, blocks: BlockFeatures) -> float | None:
    """By what logarithm the noise that was read exceeds all that the quietest colour holds, in most blocks.

    That tells only of noise that is alike in all colours, as white grain is, and a camera's noise is not.
    """
    brightness, colour = prediction.log_bands[:, 3:]
    is_above_floor = blocks.quiet[:, -1] > math.log(NOISE_FLOOR)
    if not is_above_floor.any():
        return None
    quiet_powers = blocks.quiet[is_above_floor, 3:].median(0).values
    is_grain = quiet_powers[0] - quiet_powers[-1] < LOG_STD_TOLERANCE and quiet_powers[-1] > math.log(4 * NOISE_FLOOR)
    if (brightness - colour).mean() > 2 * LOG_STD_TOLERANCE and not is_grain:
        return None
    above = (
        brightness
        + prediction.log_gains(blocks._replace(intensity_weights=blocks.min_variance_intensity_weights))[:, None]
        - blocks.quiet[:, 3:]
    )
    return max(float(above[is_above_floor].mean(1).median()), 0)


def _measure_camera_processing(prediction: NoisePrediction, channels: int) -> float:
    """From 0 to 1: how plainly a camera has taken colour and grain out of the noise."""
    brightness, colour = prediction.log_bands
    signs = brightness[2] - brightness[-1], (brightness - colour)[2:4].mean()
    return float((min(signs) / 0.7).clamp(0, 1)) if channels == 3 else 0.0


def _measure_texture_likeness(prediction: NoisePrediction, channels: int) -> float:
    """From 0 to 1. Lawn or sand can look just like noise, but it is seldom white, and it hardly varies in colour."""
    brightness, colour = prediction.log_bands
    colourless = np.interp(float((brightness - colour)[1:4].mean()), (0.3, 0.9), (0, 1)) if channels == 3 else 1
    return float(colourless * np.interp(float(prediction.whiteness), (-5, -1), (1, 0)))


def _is_stationary_low_pass(prediction: NoisePrediction, blocks: BlockFeatures) -> bool:
    """Whether every block has the same steep spectrum. A texture's power falls more slowly, or varies more."""
    slope = prediction.log_bands[0, 1] - prediction.log_bands[0, -1]
    dispersion = (blocks.quiet[:, 3] - prediction.log_gains(blocks)).std()
    return bool(slope > MIN_LOW_PASS_SLOPE and dispersion < MAX_STATIONARY_DISPERSION)


@torch.no_grad()
def estimate_noise(images: Sequence[Tensor], known: Sequence[Tensor | None]) -> NoiseEstimate:
    """One estimate for images (C, H, W) in [-1, 1], from their known pixels."""
    if len(images[0]) not in (1, 3):  # the network knows greyscale and RGB, so each channel is a greyscale image
        planes = [channel[None] for image in images for channel in image]
        masks = [mask for image, mask in zip(images, known, strict=True) for _ in image]
        estimate = estimate_noise(planes, masks)
        return estimate._replace(noise=WhiteGaussian(estimate.noise.level))
    found = [
        _select_valid_blocks(image, mask, max(MAX_BLOCKS // len(images), 1))
        for image, mask in zip(images, known, strict=True)
        if min(image.shape[1:]) >= MIN_SIDE
    ]
    if sum(len(blocks.features) for blocks in found) < MIN_BLOCKS:
        is_small = all(min(image.shape[1:]) < 2 * BLOCK for image in images)
        level = estimate_std_from_differences(images, known) if is_small else estimate_white_noise_std(images, known)
        return NoiseEstimate(WhiteGaussian(level), level)
    blocks = BlockFeatures(*map(torch.cat, zip(*found, strict=True)))
    prediction = _load_noise_estimator()(blocks)
    log_gains, excess = prediction.log_gains(blocks), _measure_overestimate(prediction, blocks)
    smallness = float(np.interp(math.log2(sum(p[0].numel() for p in images)), (12, 16.5), (1, 0)))
    channels = len(images[0])
    is_confirmed = (excess is not None and channels == 3) or _is_stationary_low_pass(prediction, blocks)
    texture_uncertainty = TEXTURE_UNCERTAINTY * _measure_texture_likeness(prediction, channels)
    uncertainty = (
        CONFIRMED_UNCERTAINTY if is_confirmed else 1 + smallness * (SMALL_IMAGE_UNCERTAINTY + texture_uncertainty)
    )
    excess = excess or 0
    shrinkage = math.exp(-excess - float(prediction.doubt * uncertainty / LOG_STD_ERROR_SCALE) ** 2)
    typical = (2 * log_gains).exp().mean().log() / 2
    bands = (prediction.log_bands + typical).exp()
    members = get_block_basis()[1].sum(0)
    std = float((bands[0].square() @ members / members.sum()).sqrt())
    if prediction.whiteness > MIN_WHITENESS and max(log_gains.std(), prediction.log_bands[0].std()) < LOG_STD_TOLERANCE:
        # Fine texture can only add to either estimate.
        level = min(estimate_white_noise_std(images, known), math.exp(LOG_STD_TOLERANCE / 3) * shrinkage * std)
        return NoiseEstimate(WhiteGaussian(level), level)
    processing = _measure_camera_processing(prediction, channels) * max(1 - 3 * smallness, 0)
    noise = EstimatedNoise(
        shrinkage * CAMERA_GAIN**processing * std,
        bands / std,
        prediction.log_gain_by_intensity - typical,
        prediction.log_gain_by_position,
        processing,
    )
    # Compression leaves an error that the reader is sure of, even where it doubts the noise.
    return NoiseEstimate(noise, math.exp(prediction.log_error - excess), 1 + 1.2 * smallness)
