"""The interface that solvers call, and its adapter for a `Prior` or a plain function."""

from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from torch import Tensor

from acdc_exp.core.errors import UserError
from acdc_exp.core.tensors import BatchScalar, Shape
from acdc_exp.priors.base import Denoise, Prior, denoise_per_sigma, get_spec
from acdc_exp.priors.condition import WHITE_NOISE, Condition
from acdc_exp.priors.latent import get_latent_prior
from acdc_exp.priors.spec import PriorSpec


@dataclass
class PassCounts:
    """Passes through a network, for each image. Its tiles and channels are one pass together."""

    forward: int = 0
    backward: int = 0


class WrappedPrior:
    spec: PriorSpec
    counts: PassCounts

    def __init__(self, inner: "WrappedPrior") -> None:
        self.inner, self.spec, self.counts = inner, inner.spec, inner.counts

    @property
    def nfe(self) -> int:
        return self.counts.forward

    @property
    def backward_count(self) -> int:
        return self.counts.backward

    def __call__(self, x: Tensor, sigma: BatchScalar, condition: Condition = WHITE_NOISE) -> Tensor:
        """Denoise x (B, C, H, W) in [-1, 1]. `sigma` is on that scale: one number, or (B, 1, 1, 1)."""
        raise NotImplementedError

    def with_potential(self, z: Tensor, sigma: float) -> tuple[Tensor, Tensor]:
        """D(z), and the potential whose gradient it is. Tiles and transforms would break that, so none apply."""
        return self.inner.with_potential(z, sigma)

    def encode(self, x: Tensor) -> Tensor:
        """The latents (B, c, h, w) of images x (B, C, H, W). A pixel-space prior raises `NotApplicable`."""
        return self.inner.encode(x)

    def decode(self, z: Tensor, shape: Shape | None = None) -> Tensor:
        """The images of latents z. Pass `problem.shape` for images that are grey or that `encode` has padded."""
        return self.inner.decode(z, shape)

    def denoise_latent(self, z: Tensor, sigma: BatchScalar) -> Tensor:
        """D(z, sigma) for latents z (B, c, h, w), with `sigma` on their scale."""
        return self.inner.denoise_latent(z, sigma)


class PriorAdapter(WrappedPrior):
    """The innermost wrapper."""

    def __init__(self, prior: Denoise) -> None:
        self.prior, self.spec, self.counts = prior, get_spec(prior), PassCounts()
        self.call_indices = count()  # each call shifts a tile grid

    def __call__(self, x: Tensor, sigma: BatchScalar, condition: Condition = WHITE_NOISE) -> Tensor:
        if not isinstance(self.prior, Prior):
            return denoise_per_sigma(self.prior, x, sigma) if isinstance(sigma, Tensor) else self.prior(x, sigma)
        if self.spec.conditions and not condition.is_default:
            return self.prior.denoise_conditioned(x, sigma, condition)
        return self.prior(x, sigma, next(self.call_indices), condition)

    def with_potential(self, z: Tensor, sigma: float) -> tuple[Tensor, Tensor]:
        if not hasattr(self.prior, "with_potential"):
            raise UserError("denoiser=mmse needs prior=mixture, or a prior trained with one of network=potential_*")
        return self.prior.with_potential(z, sigma)

    def encode(self, x: Tensor) -> Tensor:
        return get_latent_prior(self.prior).encode(x)

    def decode(self, z: Tensor, shape: Shape | None = None) -> Tensor:
        return get_latent_prior(self.prior).decode(z, shape)

    def denoise_latent(self, z: Tensor, sigma: BatchScalar) -> Tensor:
        return get_latent_prior(self.prior).denoiser(z, sigma, next(self.call_indices))


class ConditionedPrior(WrappedPrior):
    """Set these fields of the `Condition` in every call."""

    def __init__(self, inner: WrappedPrior, **fields: Any) -> None:
        super().__init__(inner)
        self.fields = fields

    def __call__(self, x: Tensor, sigma: BatchScalar, condition: Condition = WHITE_NOISE) -> Tensor:
        return self.inner(x, sigma, replace(condition, **self.fields))
