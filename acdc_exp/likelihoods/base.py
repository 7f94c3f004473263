"""What a solver may ask of a noise model, and the usual one."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor

from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import sum_per_image

MIN_NOISE_STD = 0.002  # what solvers assume at least, so that noiseless data leaves the x-update well posed


@dataclass(frozen=True)
class Likelihood:
    std: float

    @property
    def level(self) -> float:
        """The typical size of the noise, which schedules follow."""
        return self.std

    @property
    def variance(self) -> float:
        return max(self.level, MIN_NOISE_STD) ** 2

    def sample(self, clean: Tensor, noise: BatchGenerator) -> Tensor:
        return clean + self.std * noise.like(clean)

    def crop(self, rows: tuple[float, float], columns: tuple[float, float]) -> Self:
        """For the part of the image between these fractions of its height and width."""
        return self

    def misfit(self, predicted: Tensor, y: Tensor) -> Tensor:
        """`variance` times −log p(y | A(x) = predicted), for each image."""
        raise NotImplementedError


@dataclass(frozen=True)
class WhiteGaussian(Likelihood):
    def misfit(self, predicted: Tensor, y: Tensor) -> Tensor:
        return sum_per_image((predicted - y).square()) / 2
