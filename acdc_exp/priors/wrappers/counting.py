"""Counting the cost of a solve."""

from torch import Tensor

from acdc_exp.core.tensors import BatchScalar, Shape
from acdc_exp.priors.condition import WHITE_NOISE, Condition
from acdc_exp.priors.wrappers.base import PassCounts, WrappedPrior


class CountingPrior(WrappedPrior):
    """Count the passes through `inner`. Wrappers around it report the same counts."""

    def __init__(self, inner: WrappedPrior) -> None:
        super().__init__(inner)
        self.counts = PassCounts()

    def _count_passes(self, output: Tensor, count: int = 1) -> Tensor:
        def count_backward(gradient: Tensor) -> None:
            self.counts.backward += count

        self.counts.forward += count
        if output.requires_grad:
            output.register_hook(count_backward)
        return output

    def __call__(self, x: Tensor, sigma: BatchScalar, condition: Condition = WHITE_NOISE) -> Tensor:
        return self._count_passes(self.inner(x, sigma, condition), self.spec.pass_count)

    def with_potential(self, z: Tensor, sigma: float) -> tuple[Tensor, Tensor]:
        self.counts.forward += 1
        return self.inner.with_potential(z, sigma)

    def encode(self, x: Tensor) -> Tensor:
        return self._count_passes(self.inner.encode(x))

    def decode(self, z: Tensor, shape: Shape | None = None) -> Tensor:
        return self._count_passes(self.inner.decode(z, shape))

    def denoise_latent(self, z: Tensor, sigma: BatchScalar) -> Tensor:
        return self._count_passes(self.inner.denoise_latent(z, sigma), self.spec.pass_count)
