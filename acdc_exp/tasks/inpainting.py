"""Missing pixels: drawn for each image, unless a mask gives them."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
import torch
from torch import Tensor

from acdc_exp.core.constraints import Fraction, NonNegativeInt, PositiveInt
from acdc_exp.core.errors import UserError
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import Shape
from acdc_exp.data.image_format import ChannelGroup
from acdc_exp.data.masks_and_kernels import Pattern, Pick, read_mask
from acdc_exp.engine.measurement import Measurement
from acdc_exp.engine.result import Result
from acdc_exp.likelihoods import Likelihood
from acdc_exp.operators import (
    Inpainting,
    Operator,
)
from acdc_exp.tasks.picture import PRIOR_OVERLAP, PictureTask


@dataclass(frozen=True, kw_only=True)
class InpaintingTask(PictureTask):
    mask: Pattern | None = None
    pick: Pick = None
    invert_mask: bool | None = None

    def sample_mask(self, height: int, width: int, rng: np.random.Generator) -> np.ndarray:
        raise NotImplementedError

    def operator(self, shape: Shape, noise: BatchGenerator, noise_std: float) -> Operator:
        if (known := self.get_known_mask(*shape[2:])) is not None:
            return Inpainting(known)
        return Inpainting(
            torch.from_numpy(np.stack([self.sample_mask(*shape[2:], rng) for rng in noise.rngs]))[:, None]
        )

    def get_tile_overlap(self) -> int:
        return 2 * PRIOR_OVERLAP

    @cached_property
    def _known_mask(self) -> Tensor | None:
        return None if self.mask is None else read_mask(self.mask, self.pick, self.invert_mask)

    def get_known_mask(self, height: int, width: int) -> Tensor | None:
        if (known := self._known_mask) is not None and known.shape != (height, width):
            raise UserError(
                f"task.mask is {known.shape[1]}×{len(known)} but the image is {width}×{height}; make them equal"
            )
        return known

    def detects_defects(self) -> bool:
        return False  # the pixels that a user has not marked are kept

    def get_valid_mask(self, part: ChannelGroup) -> Tensor:
        """Without a mask, the hole is what is not opaque, NaN or no-data."""
        masks = [self.get_known_mask(*part.pixels.shape[1:]), None if part.missing is None else ~part.missing.any(0)]
        if part.alpha is not None:
            masks.append(part.alpha == 1 if self.mask is None else part.alpha > 0)
        known = reduce(torch.logical_and, (mask for mask in masks if mask is not None), torch.tensor(True))
        if known.all():
            raise UserError(
                "nothing marks the hole; make it transparent, or set task.mask to an image that is white there"
            )
        if not known.any():
            raise UserError("no pixel is both opaque and unmasked; keep some of the image")
        return known

    def build_measurement(self, part: ChannelGroup, likelihood: Likelihood) -> Measurement:
        known, measurement = self.get_valid_mask(part), super().build_measurement(part, likelihood)
        return replace(measurement, build_operator=lambda shape, window: Inpainting(known[window]), weights=None)

    def postprocess(self, result: Result, part: ChannelGroup, measurement: Measurement) -> None:
        """Without a configured noise level, only the hole changes."""
        known = self.get_valid_mask(part)
        if self.get_configured_noise() is None:
            result.map_images(lambda images: torch.where(known, part.pixels, images))
        result.found["missing"] = 1 - known.float().mean().item()

    def build_output(self, part: ChannelGroup, pixels: Tensor) -> ChannelGroup:
        """With a mask, what is transparent or missing outside it stays so."""
        is_outside = torch.tensor(False) if self._known_mask is None else self._known_mask
        alpha = (
            None if part.alpha is None else part.alpha.where(is_outside | (part.alpha > 0) & (self.mask is not None), 1)
        )
        return replace(
            part, pixels=pixels, alpha=alpha, missing=None if part.missing is None else part.missing & is_outside
        )


@dataclass(frozen=True, kw_only=True)
class BoxInpainting(InpaintingTask):
    """A square hole. By default its side is half the image's shorter side, and its margin an eighth."""

    side: PositiveInt | None = None
    margin: NonNegativeInt | None = None
    simulation_only = ("side", "margin")

    def sample_mask(self, height: int, width: int, rng: np.random.Generator) -> np.ndarray:
        shorter = min(height, width)
        side = shorter // 2 if self.side is None else self.side
        margin = min(shorter // 8, max(shorter - side, 0) // 2) if self.margin is None else self.margin
        if side + 2 * margin > shorter:
            raise UserError(
                f"a box of side {side} and margin {margin} does not fit a {width}×{height} image; "
                "lower task.side or task.margin"
            )
        known = np.ones((height, width), bool)
        top, left = (rng.integers(margin, length - side - margin, endpoint=True) for length in (height, width))
        known[top : top + side, left : left + side] = False
        return known


@dataclass(frozen=True, kw_only=True)
class RandomInpainting(InpaintingTask):
    missing: Fraction
    simulation_only = ("missing",)

    def sample_mask(self, height: int, width: int, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(height * width).reshape(height, width) >= round(self.missing * height * width)
