"""Random numbers drawn image by image, so that batching and order change nothing."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor


def derive_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(ascii(parts).encode()).digest()[:8]) >> 1


class BatchGenerator:
    """One stream per image of a batch. Draws are made on the CPU, so all devices see the same numbers."""

    def __init__(self, seeds: Iterable[int]) -> None:
        seeds = list(seeds)
        self.generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        self.rngs = [np.random.default_rng(seed) for seed in seeds]  # for masks and kernels

    @classmethod
    def for_images(cls, names: Sequence[str], seed: int, purpose: str) -> "BatchGenerator":
        return cls(derive_seed(seed, name, purpose) for name in names)

    def like(self, x: Tensor) -> Tensor:
        """A standard normal tensor of x's shape, type and device."""
        draws = torch.empty(x.shape, pin_memory=x.is_cuda)
        for draw, generator in zip(draws, self.generators, strict=True):
            draw.normal_(generator=generator)
        return draws.to(x.device, non_blocking=True).to(x.dtype)
