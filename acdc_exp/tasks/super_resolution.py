"""Super-resolution."""

from dataclasses import dataclass

import numpy as np
import torch.nn.functional as F

from acdc_exp.core.constraints import PositiveInt
from acdc_exp.core.errors import UserError
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import Shape
from acdc_exp.data.image_format import ChannelGroup
from acdc_exp.engine.measurement import Measurement
from acdc_exp.engine.result import Result
from acdc_exp.estimation.image_statistics import crop_validation_patch, measure_aliasing
from acdc_exp.operators import (
    Downsampling,
    Operator,
)
from acdc_exp.tasks.picture import PRIOR_OVERLAP, PictureTask

MAX_FACTOR = 64
# An image that was decimated with no filter is aliased and shifted by up to half a pixel. Without this blend, a
# quarter of the development images end below Lanczos interpolation.
ALIASING, SOFTENING = (0.5, 0.68, 0.85, 0.97), (0, 0.8, 0.8, 0.9)  # in the middle it may be a box filter


@dataclass(frozen=True, kw_only=True)
class SuperResolution(PictureTask):
    factor: PositiveInt
    is_deconvolution = True

    def operator(self, shape: Shape, noise: BatchGenerator, noise_std: float) -> Operator:
        return Downsampling(shape, self.factor)

    def get_tile_overlap(self) -> int:
        return PRIOR_OVERLAP // self.factor + 4

    def get_scale_factor(self) -> int:
        if self.factor > MAX_FACTOR:
            raise UserError(f"task.factor={self.factor} is over the limit of {MAX_FACTOR}; lower it")
        return self.factor

    def real_operator(self, shape: Shape, noise_std: float) -> Operator:
        return Downsampling((*shape[:2], self.factor * shape[2], self.factor * shape[3]), self.factor)

    def postprocess(self, result: Result, part: ChannelGroup, measurement: Measurement) -> None:
        """Blend the result of an aliased y with its low-pass."""
        if self.get_configured_noise() is None and result.samples is None:
            noise_std = min(result.residual[0], result.noise_std)
            weight = np.interp(measure_aliasing(crop_validation_patch(measurement.y), noise_std), ALIASING, SOFTENING)
            for plane in result.image.split(1, 1) if weight else ():
                small = F.interpolate(plane, measurement.y.shape[2:], mode="bicubic", antialias=True)
                plane.lerp_(
                    F.interpolate(small, plane.shape[2:], mode="bicubic").clamp_(plane.min(), plane.max()),
                    float(weight),
                )
