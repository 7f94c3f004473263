"""An MMSE denoiser at one fixed noise level, whatever level the schedule is at."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field
from torch import Tensor

from acdc_exp.core.constraints import Positive
from acdc_exp.core.errors import UserError
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import BatchScalar, dot
from acdc_exp.denoisers.acdc import Corrections
from acdc_exp.priors.condition import WHITE_NOISE, Condition
from acdc_exp.priors.wrappers import WrappedPrior


@dataclass
class Mmse:
    prior: WrappedPrior
    noise: BatchGenerator
    corrections: Corrections
    sigma: Positive | None = None  # None: the level that the prior was trained for
    rescale: bool = True  # whether PGD shrinks an operator with L ≥ 1, or refuses it
    relaxation: Annotated[float, Field(gt=0, le=1)] = 1.0  # α, of αψ + (1 − α)I
    equalise: bool = False  # whether PGD weighs the residual so that AᵀA is near the identity

    @property
    def level(self) -> float:
        if (level := self.sigma or self.prior.spec.fixed_sigma) is None:
            raise UserError("denoiser=mmse needs a noise level; set denoiser.sigma, or use a trained potential")
        return level

    def with_potential(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Relaxed, it is still the gradient of a potential, and of a more convex one."""
        x, potential = self.prior.with_potential(z, self.level)
        z = z.to(x.dtype)
        return z.lerp(x, self.relaxation), (dot(z, z) / 2).to(potential.dtype).lerp(potential, self.relaxation)

    def __call__(
        self, v: Tensor, sigma: BatchScalar, ac_noise: BatchScalar, condition: Condition = WHITE_NOISE
    ) -> Tensor:
        return self.with_potential(v)[0]
