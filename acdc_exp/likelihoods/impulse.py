"""Simulating salt-and-pepper noise."""

import numpy as np
import torch
from torch import Tensor

from acdc_exp.core.random import BatchGenerator


def add_impulse_noise(y: Tensor, fraction: float, noise: BatchGenerator) -> Tensor:
    """Set this fraction of the pixels of y (B, C, H, W) to black or white, with equal probability."""
    draws = torch.from_numpy(np.stack([rng.random((1, *y.shape[2:])) for rng in noise.rngs])).to(y)
    return torch.where(draws < fraction, torch.where(draws < fraction / 2, -1.0, 1.0), y)
