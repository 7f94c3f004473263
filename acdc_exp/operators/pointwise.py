"""Operators that act on each pixel alone: identity, masks and clipping."""

import torch
import torch.nn.functional as F
from torch import Tensor

from acdc_exp.core.tensors import BatchScalar
from acdc_exp.operators.base import Operator, SpectralOperator


class Inpainting(SpectralOperator):
    """A(x) = mask·x, for a mask that is 1 on known pixels, 0 elsewhere, and broadcasts to (B, C, H, W)."""

    def __init__(self, mask: Tensor) -> None:
        super().__init__()
        self.register_buffer("singular_values", mask.float())
        # Scattered gaps and solid holes call for different schedules.
        near_known = F.max_pool2d(mask.float().reshape(-1, *torch.atleast_2d(mask).shape[-2:]), 8, ceil_mode=True)
        self.task = "inpaint_random" if near_known.mean() > 0.99 else "inpaint_box"

    def export_parameters(self, index: int) -> dict[str, Tensor]:
        return {
            "mask": self.singular_values[index % len(self.singular_values)]
            if self.singular_values.ndim == 4
            else self.singular_values
        }

    @property
    def known(self) -> Tensor:
        return self.singular_values > 0

    def forward(self, x: Tensor) -> Tensor:
        return self.singular_values * x


class Identity(Inpainting):
    def __init__(self) -> None:
        super().__init__(torch.ones(()))
        self.task = "denoise"


class HighDynamicRange(Operator):
    """A(x) = clip(2x, −1, 1)."""

    task = "hdr"
    curvature = 4.0

    def forward(self, x: Tensor) -> Tensor:
        return (2 * x).clamp(-1, 1)

    def first_guess(self, y: Tensor) -> Tensor:
        return y / 2

    def prox(self, v: Tensor, y: Tensor, weight: BatchScalar, start: Tensor | None = None) -> Tensor:
        """The objective is a quadratic on each of three intervals: take the best of their minimisers."""

        def cost(x: Tensor) -> Tensor:
            return (self(x) - y).square() + weight * (x - v).square()

        best = ((2 * y + weight * v) / (4 + weight)).clamp(-0.5, 0.5)
        for saturated in (v.clamp(max=-0.5), v.clamp(min=0.5)):
            best = torch.where(cost(saturated) < cost(best), saturated, best)
        return best
