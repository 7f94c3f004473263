"""The x-update for photon counts of a non-negative image, by majorisation–minimisation (De Pierro 1995)."""

import torch
from torch import Tensor

from acdc_exp.core.tensors import BatchScalar
from acdc_exp.likelihoods import PoissonGaussian
from acdc_exp.operators import LinearOperator
from acdc_exp.operators.base import Prox

STEPS = 15
MIN_INTENSITY = 1e-5


def build_poisson_prox(
    operator: LinearOperator, likelihood: PoissonGaussian, y: Tensor, weights: Tensor | None, steps: int = STEPS
) -> Prox:
    """For a non-negative operator whose rows sum to 1. Read noise is modelled as the counts of a constant background.

    Each step is Richardson–Lucy's with the penalty added, which leaves a quadratic equation for each pixel.
    """
    gain, black = 2 / likelihood.photons, likelihood.black  # the variance is gain·(A(x) − black + background)
    background = likelihood.std**2 / gain + MIN_INTENSITY
    weights = torch.ones_like(y) if weights is None else weights
    counts, sensitivity = weights * (y - black + background).clamp(min=0), operator.adjoint(weights).clamp_(min=0)

    def prox(v: Tensor, weight: BatchScalar, start: Tensor | None) -> Tensor:
        penalty = weight * gain / likelihood.variance
        linear = (v - black - sensitivity / penalty) / 2
        is_positive, magnitude = linear > 0, linear.abs().add_(1e-20)  # the root that has no cancellation
        x = ((v if start is None else start) - black).clamp_(min=MIN_INTENSITY)
        extrapolated = x.clone()
        for k in range(steps):  # in place, because allocating a volume takes as long as the arithmetic
            ratio = counts / operator(extrapolated).add_(background)
            constant = operator.adjoint(ratio).clamp_(min=0).mul_(extrapolated).div_(penalty)
            root = torch.addcmul(constant, linear, linear, out=extrapolated).sqrt_().add_(magnitude)
            previous, x = x, torch.where(is_positive, root, constant.div_(root), out=constant).clamp_(min=MIN_INTENSITY)
            extrapolated = torch.div(x, previous, out=previous).clamp_(0.5, 2).pow_(k / (k + 3)).mul_(x)
        return x + black

    return prox
