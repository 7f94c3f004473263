"""Priors whose pixels are independent samples from a mixture. Their MMSE denoisers are exact."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.special import log_ndtr

from acdc_exp.core.constraints import Positive
from acdc_exp.core.errors import UserError
from acdc_exp.core.tensors import sum_per_image


@dataclass(frozen=True)
class Mixture:
    family: Literal["gaussian", "laplace"]
    weights: Sequence[Positive]
    means: Sequence[float]
    scale: Positive  # of every component: the standard deviation, or Laplace's b

    def __post_init__(self) -> None:
        if not 0 < len(self.weights) == len(self.means):
            raise UserError("a mixture needs one weight for each mean")

    def _evaluate_components(self, z: Tensor, sigma: float) -> tuple[Tensor, Tensor]:
        """log(w_j·q_j) and the score of q_j, along a new last axis, for the components q_j under noise."""
        u, b = z[..., None] - z.new_tensor(self.means), self.scale
        log_weights = (z.new_tensor(self.weights) / sum(self.weights)).log()
        if self.family == "gaussian":
            variance = b**2 + sigma**2
            return log_weights - u**2 / (2 * variance) - math.log(2 * math.pi * variance) / 2, -u / variance
        if sigma == 0:
            return log_weights - u.abs() / b - math.log(2 * b), -u.sign() / b
        right, left = log_ndtr(u / sigma - sigma / b) - u / b, log_ndtr(-u / sigma - sigma / b) + u / b
        log_density = sigma**2 / (2 * b**2) - math.log(2 * b) + torch.logaddexp(right, left)
        return log_weights + log_density, ((left - right) / 2).tanh() / b

    def energy(self, z: Tensor, sigma: float) -> Tensor:
        """f_Z = −log p_Z of each image; f_X at sigma = 0."""
        return -sum_per_image(self._evaluate_components(z, sigma)[0].logsumexp(-1))

    def __call__(self, z: Tensor, sigma: float) -> Tensor:
        """Tweedie's formula. In float64, since Laplace's terms cancel badly at high noise."""
        log_densities, scores = self._evaluate_components(z.double(), sigma)
        return (z + sigma**2 * (log_densities.softmax(-1) * scores).sum(-1)).to(z.dtype)

    def with_potential(self, z: Tensor, sigma: float) -> tuple[Tensor, Tensor]:
        return self(z, sigma), sum_per_image(z * z) / 2 - sigma**2 * self.energy(z, sigma)

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        """`count` independent values, as (1, 1, count, 1)."""
        indices = torch.multinomial(torch.tensor(self.weights, dtype=torch.float), count, True, generator=generator)
        if self.family == "gaussian":
            offsets = torch.randn(count, generator=generator)
        else:
            offsets = torch.empty(2, count).exponential_(generator=generator).diff(dim=0)[0]
        return (torch.tensor(self.means)[indices] + self.scale * offsets).view(1, 1, count, 1)
