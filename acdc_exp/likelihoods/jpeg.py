"""The error of JPEG compression. Solvers take it as white noise; a prior may know better."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from acdc_exp.core.random import BatchGenerator
from acdc_exp.data.jpeg import compress_jpeg, get_luma_table
from acdc_exp.likelihoods.base import WhiteGaussian

# The five lowest AC frequencies, which survive coarse quantisation, so that their steps can be estimated from pixels.
LOW_FREQUENCIES = ((0, 1, 1, 0, 2), (1, 0, 1, 2, 0))
STD_AT_UNIT_STEP = 0.013  # a photograph's RMS error on [-1, 1] is about this times the root of the step


def convert_steps_to_std(steps: np.ndarray) -> float:
    """The σ for luma quantisation steps at `LOW_FREQUENCIES`. The bundled priors read the strength from it."""
    return STD_AT_UNIT_STEP * float(np.exp(np.log(steps).mean() / 2))


@dataclass(frozen=True)
class JpegNoise(WhiteGaussian):
    quality: int | None = None  # libjpeg's, to simulate it with 4:2:0 chroma; None where `std` is estimated

    @classmethod
    def from_quality(cls, quality: int) -> Self:
        return cls(convert_steps_to_std(get_luma_table(quality)[LOW_FREQUENCIES]), quality)

    def sample(self, clean: Tensor, noise: BatchGenerator) -> Tensor:
        if self.quality is None:
            return super().sample(clean, noise)
        return torch.stack([compress_jpeg(image, self.quality) for image in clean])
