"""Trains the noise estimator: `python -m acdc_exp.training.noise_reader PHOTOGRAPHS OUT.safetensors`."""

import argparse
from collections import deque
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont
from safetensors.torch import load_file, save_file
from torch import Tensor

from acdc_exp.core.display import progress_bar
from acdc_exp.core.spectra import compute_band_powers, convert_opponent, pool_luma_chroma
from acdc_exp.core.tensors import apply_gaussian_filter, apply_high_pass, get_shape
from acdc_exp.data import datasets
from acdc_exp.data.images import resize
from acdc_exp.data.jpeg import compress_image
from acdc_exp.estimation.noise.block_features import (
    NOISE_FLOOR,
    BlockFeatures,
    choose_stride,
    compute_block_features,
    extract_blocks,
)
from acdc_exp.estimation.noise.network import NoiseEstimator
from acdc_exp.training.patches import Augmentation, PatchSampler
from acdc_exp.training.problems import PROBLEM_DISTRIBUTIONS, Rng, sample_log_uniform
from acdc_exp.training.real_noise import (
    encode_and_decode,
    sample_camera_noise,
    sample_camera_scene,
    sample_jpeg_settings,
)
from acdc_exp.training.trainer import Optimisation, Trainer

CROP_SIZE, MAX_BLOCKS = 192, 300
BATCH_SIZE, NEW_EXAMPLES_PER_STEP, REPLAY_BUFFER_SIZE = 8, 3, 3000  # sampling is slower than a training step
AUGMENTATION = Augmentation(True, True, 0.5, 0.2, drawings=0.1, most_scale=1.4, tone=0.3)
OVERESTIMATE_COST = 1.3  # against 1 for an underestimate: taking texture for noise does more harm


def _sample_dense_texture(photographs: Tensor, size: int, rng: Rng) -> Tensor:
    """A texture like foliage: a high-contrast mosaic of the most detailed tiles of downscaled photographs."""
    small = round(CROP_SIZE / sample_log_uniform(rng, 1.5, 5))
    mode = str(rng.choice(["bicubic", "area", "nearest"], p=[0.6, 0.25, 0.15]))
    copies = F.interpolate(photographs, (small, small), mode=mode, antialias=mode == "bicubic")
    tile_size = min(int(rng.integers(6, 20)), size)
    candidates = copies.unfold(2, tile_size, 4).unfold(3, tile_size, 4).permute(0, 2, 3, 1, 4, 5).flatten(0, 2)
    ranking = candidates.diff(dim=3).abs().mean((1, 2, 3)).argsort(descending=True)
    most_detailed = ranking[: max(len(candidates) // 5, 1)]
    count = size // tile_size + 2
    tiles = candidates[most_detailed[rng.integers(len(most_detailed), size=(count, count))]]
    mosaic = tiles.permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2)[None, :, 3 : 3 + size, 3 : 3 + size]
    detail = apply_high_pass(mosaic)
    if detail.shape[1] == 3:  # chroma detail that is independent of the luma
        tint = torch.from_numpy(rng.normal(0, 0.35, (3, 1, 1))).float()
        detail = detail + (tint - tint.mean()) * detail.mean(1, True).flip(2)
    detail = detail / (apply_gaussian_filter(detail.square().mean(1, True), 6).sqrt() + 0.02) ** rng.uniform()
    background = apply_gaussian_filter(mosaic, 2) * rng.uniform(0.3, 1) + rng.uniform(-0.3, 0.1)
    return (background + detail * rng.uniform(0.1, 0.45) / (detail.std() + 0.01)).tanh()


def _sample_ground_truth(photographs: Tensor, rng: Rng) -> tuple[Tensor, bool]:
    """A photograph, a thumbnail, a dense texture or a blurred image; and whether it is blurred."""
    photographs = photographs.mean(1, True) if rng.uniform() < 0.35 else photographs
    kind, size = rng.uniform(), round(sample_log_uniform(rng, 24, CROP_SIZE)) if rng.uniform() < 0.35 else CROP_SIZE
    clean = photographs[:1]
    if kind < 0.08:
        return resize(clean[0], size, size)[None], False
    if kind < 0.31:
        clean = _sample_dense_texture(photographs, size, rng)
    if is_blurred := 0.27 < kind < 0.52:
        distribution = PROBLEM_DISTRIBUTIONS[rng.choice(["motion_blur", "defocus_blur"])]
        clean = distribution.sample_operator(get_shape(clean), rng)(clean)
    return (sample_camera_scene(clean, rng) if kind > 0.7 else clean)[..., :size, :size], is_blurred


def _sample_overlay(size: int, rng: Rng) -> tuple[Tensor, Tensor]:
    """Bars and a caption, added after the noise: their mask and their values (size, size)."""
    draw = ImageDraw.Draw(layer := Image.new("LA", (size, size)))
    for edge in range(rng.integers(1, 5) if rng.uniform() < 0.2 else 0):
        width, grey = size * rng.uniform(0.03, 0.25), (0, 255, int(rng.integers(256)))[rng.integers(3)]
        boxes = (0, 0, size, width), (0, size - width, size, size), (0, 0, width, size), (size - width, 0, size, size)
        draw.rectangle(boxes[edge], (grey, 255))
        if rng.uniform() < 0.3:
            font = ImageFont.load_default(max(width / 2, 6))
            draw.text((rng.uniform(0, size / 2), 0), "Figure 3: 50 um", (255 - grey, 255), font)
    greys, cover = torch.from_numpy(np.array(layer)).unbind(2)
    return cover > 127, greys / 127.5 - 1


class Example(NamedTuple):
    blocks: BlockFeatures
    is_visible: Tensor  # whether each block is outside the overlay
    noise_std: Tensor  # (visible blocks, luma and any chroma, bands)
    error: Tensor
    is_white: bool
    is_blurred: bool


def _sample_example(photographs: Tensor, rng: Rng) -> Example | None:
    clean, is_blurred = _sample_ground_truth(photographs, rng)
    kind = rng.choice(["none", "white", "real"], p=[0.22, 0.26, 0.52])
    white_std = sample_log_uniform(rng, 0.005, 0.45) * (kind == "white")
    noise, gain = white_std * torch.from_numpy(rng.standard_normal(clean.shape, np.float32)), torch.ones_like(clean)
    if kind == "real":
        noise, level_function = sample_camera_noise(clean, rng, rng.uniform(0.1, 0.8) * (rng.uniform() < 0.25))
        attenuation = min((0.1 / float(noise.std() + 1e-6)) ** rng.uniform(), 1)  # strong noise is seldom coloured
        noise, gain = attenuation * noise, level_function.compute_gain(clean)
    jpeg = sample_jpeg_settings(rng, 0.5 if clean.shape[1] == 3 else 0.25, 50)
    overlay_mask, overlay = _sample_overlay(clean.shape[2], rng)
    is_raw = jpeg is None and rng.uniform() < 0.15
    clean, noisy = (torch.where(overlay_mask, overlay, x) for x in (clean, clean + noise))
    if jpeg and rng.uniform() < 0.35:
        noisy, reference = (compress_image(x[0], "WEBP", quality=jpeg[0], method=0)[None] for x in (noisy, clean))
    else:
        noisy, reference = (x if is_raw else encode_and_decode(x, jpeg) for x in (noisy, clean))

    stride = choose_stride(clean[0, 0].numel(), MAX_BLOCKS)
    is_visible = extract_blocks(~overlay_mask[None], stride).flatten(1).all(1)
    sampled = extract_blocks(~overlay_mask[None], 16).flatten(1).all(1)
    if not (is_visible.any() and sampled.any()):
        return None

    def measure_band_std(error: Tensor) -> Tensor:
        powers = compute_band_powers(convert_opponent(extract_blocks(error[0], 16)[sampled]))
        return pool_luma_chroma(powers).mean(0).sqrt()

    gains = F.avg_pool2d(gain.square().mean(1), 16, stride).flatten()[is_visible].sqrt()
    expected = measure_band_std((noisy - reference) / gain) * gains[:, None, None]
    error = measure_band_std(noisy - clean)[0, 2 - is_blurred : 4].square().mean().sqrt()
    features, is_white = compute_block_features(noisy[0], stride), kind == "white" and jpeg is None
    return Example(features, is_visible, expected[:, : 1 + (clean.shape[1] == 3)], error, is_white, is_blurred)


def _compute_loss(estimator: NoiseEstimator, example: Example) -> Tensor:
    prediction = estimator(example.blocks)
    log_std = prediction.log_bands + prediction.log_gains(example.blocks)[example.is_visible, None, None]
    log_ratios = _compute_log_ratio(log_std[:, : example.noise_std.shape[1]], example.noise_std)
    # The noisiest blocks decide the result, however few they are.
    weights = example.noise_std[:, :1, 2:3] + 2 * NOISE_FLOOR
    costs = torch.where(log_ratios > 0, OVERESTIMATE_COST * log_ratios, -log_ratios)
    spectrum_loss = (costs * weights / weights.mean()).mean()
    uncertainty_loss = log_ratios[:, 0, 1:4].mean().abs().detach() / prediction.doubt + prediction.doubt.log()
    whiteness_loss = F.binary_cross_entropy_with_logits(prediction.whiteness, torch.tensor(float(example.is_white)))
    # Deblurring amplifies an underestimated error; a sharp image suffers more from an overestimated one.
    error_log_ratio = _compute_log_ratio(prediction.log_error, example.error)
    error_loss = error_log_ratio.abs() + (-0.6 if example.is_blurred else 0.4) * error_log_ratio
    return spectrum_loss + 0.4 * error_loss + 0.03 * uncertainty_loss + 0.15 * whiteness_loss


def _compute_log_ratio(log_std: Tensor, expected: Tensor) -> Tensor:
    return ((log_std.exp() + 2 * NOISE_FLOOR) / (expected + 2 * NOISE_FLOOR)).log()


def train_noise_estimator(photographs: Path, steps: int, initial_weights: Path | None) -> NoiseEstimator:
    torch.manual_seed(0)
    rng, estimator = np.random.default_rng(0), NoiseEstimator()
    if initial_weights:
        estimator.load_state_dict(load_file(initial_weights))
    patches = PatchSampler(datasets.folder(photographs), None, CROP_SIZE, 3, AUGMENTATION, 0, print)
    trainer = Trainer(estimator, Optimisation("adam", 1.2e-3, 0, "linear", 0.995), torch.device("cpu"), torch.float32)

    replay_buffer: deque[Example] = deque(maxlen=REPLAY_BUFFER_SIZE)
    with progress_bar("training", steps) as progress:
        for step in range(steps):
            crops = patches.batch(NEW_EXAMPLES_PER_STEP)
            replay_buffer.extend(filter(None, (_sample_example(crops.roll(k, 0), rng) for k in range(len(crops)))))
            indices = rng.integers(len(replay_buffer), size=BATCH_SIZE)
            losses = [_compute_loss(estimator, replay_buffer[index]) for index in indices]
            trainer.step([(1, torch.stack(losses).mean())], step / steps)
            progress(step)
    return cast(NoiseEstimator, trainer.average)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--start", type=Path, help="initial weights")
    arguments = parser.parse_args()
    trained = train_noise_estimator(arguments.photographs, arguments.steps, arguments.start)
    save_file(trained.state_dict(), arguments.out)
