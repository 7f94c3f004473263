"""Effects of a camera's image signal processor (ISP) that real ground truth has, and downscaled photographs lack."""

import numpy as np
import torch
from torch import Tensor

from acdc_exp.core.spectra import LUMA
from acdc_exp.core.tensors import apply_gaussian_filter, rms


def _add_grain(x: Tensor, rng: np.random.Generator) -> Tensor:
    white = torch.from_numpy(rng.standard_normal((1, 1, *x.shape[2:]), dtype=np.float32))
    grain = apply_gaussian_filter(white, rng.uniform(0.2, 0.7))
    return x + rng.uniform(0, 0.04) * grain / rms(grain)


def _apply_unsharp_mask(x: Tensor, rng: np.random.Generator) -> Tensor:
    return x + rng.uniform(0.3, 1.8) * (x - apply_gaussian_filter(x, rng.uniform(0.5, 1.2)))


def _blur_chroma(x: Tensor, rng: np.random.Generator) -> Tensor:
    if x.shape[1] != 3:
        return x
    luma = (torch.from_numpy(LUMA).view(3, 1, 1) * x).sum(1, keepdim=True)
    return luma + apply_gaussian_filter(x - luma, rng.uniform(0.8, 2.2))


def apply_isp_augmentation(pixels: Tensor, probability: float, rng: np.random.Generator) -> Tensor:
    """Apply film grain, sharpening and chroma blur to `pixels` (C, H, W) in [-1, 1], each with `probability`."""
    for transform in (_add_grain, _apply_unsharp_mask, _blur_chroma):
        if rng.uniform() < probability:
            pixels = transform(pixels[None], rng)[0].clamp(-1, 1)
    return pixels
