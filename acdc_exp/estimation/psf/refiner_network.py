"""A small network that corrects the least-squares fit of a motion PSF.

A fit has isolated taps and halos, loses faint segments of the trajectory, and converges slowly. No threshold separates
these errors.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from acdc_exp.core.symmetries import DIHEDRAL_GROUP, apply_transform, invert_transform
from acdc_exp.core.weights import load_bundled_network

REFINER_WEIGHTS = Path(__file__).with_name("refiner.safetensors")
PLANES, SCALAR_FEATURE_COUNT, WIDTH = 10, 11, 32
DILATIONS = (1, 2, 4, 2, 1)
SMALL_TAP_SCALE = 0.05  # relative to ‖kernel‖²


class RefinerInput(NamedTuple):
    """The features of one round of fitting, or of a batch of rounds."""

    planes: Tensor  # (B, PLANES, side, side) relative to ‖kernel‖²; the first is the fit
    scalars: Tensor  # (B, SCALAR_FEATURE_COUNT), invariant under flips and rotations


class _Block(nn.Module):
    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(WIDTH, WIDTH, 3, padding=dilation, dilation=dilation)
        self.second = nn.Conv2d(WIDTH, WIDTH, 3, padding=1, bias=False)
        self.modulation = nn.Linear(WIDTH, 2 * WIDTH)
        for weight in (self.second.weight, *self.modulation.parameters()):
            nn.init.zeros_(weight)

    def forward(self, h: Tensor, context: Tensor) -> Tensor:
        scale, shift = self.modulation(context)[..., None, None].chunk(2, 1)
        return h + self.second((self.first(h) * (1 + scale) + shift).relu())


class KernelRefiner(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv_in = nn.Conv2d(2 * PLANES, WIDTH, 3, padding=1)
        self.context = nn.Sequential(nn.Linear(SCALAR_FEATURE_COUNT + WIDTH, WIDTH), nn.SiLU())
        self.blocks = nn.ModuleList(map(_Block, DILATIONS))
        self.conv_out = nn.Conv2d(WIDTH, 1, 3, padding=1, bias=False)
        nn.init.zeros_(self.conv_out.weight)

    def forward(self, features: RefinerInput, transform: int) -> Tensor:
        """Taps (B, side, side), computed under the dihedral `transform`. A negative tap stands for zero."""
        planes = apply_transform(transform, features.planes)
        inputs = torch.cat([planes, (planes / SMALL_TAP_SCALE).asinh() / 2], 1)
        h, tap_weights = self.conv_in(inputs.contiguous(memory_format=torch.channels_last)), planes[:, :1]
        for block in self.blocks:
            pooled = (h * tap_weights).sum((2, 3)) / (tap_weights.sum((2, 3)) + 1e-6)
            h = block(h, self.context(torch.cat([features.scalars, pooled.asinh()], 1)))
        return invert_transform(transform, planes[:, 0] + SMALL_TAP_SCALE * self.conv_out(h)[:, 0])

    @torch.no_grad()
    def refine(self, features: RefinerInput) -> Tensor:
        """Non-negative taps (side, side) for a batch of one, averaged over the dihedral group."""
        return torch.cat([self(features, transform) for transform in DIHEDRAL_GROUP]).mean(0).relu()


@cache
def load_kernel_refiner() -> KernelRefiner:
    return load_bundled_network(KernelRefiner, REFINER_WEIGHTS, "kernel refiner's")
