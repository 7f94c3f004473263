"""Damage to each pixel alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from acdc_exp.core.errors import UserError
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import Shape
from acdc_exp.data.image_format import ChannelGroup
from acdc_exp.estimation.noise.estimate import estimate_noise
from acdc_exp.estimation.noise.selection import select_denoising_model
from acdc_exp.likelihoods import JpegNoise, Likelihood, WhiteGaussian
from acdc_exp.operators import (
    HighDynamicRange,
    Identity,
    Operator,
)
from acdc_exp.tasks.picture import PictureTask


@dataclass(frozen=True, kw_only=True)
class Denoising(PictureTask):
    jpeg_quality: Annotated[int, Field(ge=1, le=100)] | None = None

    def get_configured_noise(self, min_std: float = 0) -> Likelihood | None:
        if self.jpeg_quality is None:
            return super().get_configured_noise(min_std)
        if self.photons or self.correlation:
            raise UserError("task.jpeg_quality replaces the noise; leave out task.photons and task.correlation")
        return JpegNoise.from_quality(self.jpeg_quality)

    def operator(self, shape: Shape, noise: BatchGenerator, noise_std: float) -> Operator:
        return Identity()

    def estimate_noise(self, parts: Sequence[ChannelGroup]) -> Likelihood:
        images, masks = [part.pixels for part in parts], list(map(self.get_noise_mask, parts))
        noise = select_denoising_model(estimate_noise(images, masks).noise, images, masks)
        return noise if noise.level > parts[0].rounding_std else WhiteGaussian(parts[0].rounding_std)


@dataclass(frozen=True, kw_only=True)
class Clipping(PictureTask):
    def operator(self, shape: Shape, noise: BatchGenerator, noise_std: float) -> Operator:
        return HighDynamicRange()
