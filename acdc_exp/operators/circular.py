"""Filters that wrap round the borders, as in most published tables of deblurring."""

import torch
from torch import Tensor
from torch.fft import irfft2, rfft2

from acdc_exp.core.optimize import LinearMap
from acdc_exp.core.spectra import apply_fft_filter
from acdc_exp.core.tensors import BatchScalar, Shape
from acdc_exp.operators.base import LinearOperator


def pad_psf_circularly(kernel: Tensor, height: int, width: int) -> Tensor:
    """Kernels (…, h, w) on a grid of this size with their centres at (0, 0). Larger ones wind round it."""
    for dim, length in ((-2, height), (-1, width)):
        side, shape = kernel.shape[dim], list(kernel.shape)
        shape[dim] = length
        kernel = kernel.new_zeros(shape).index_add_(dim, (torch.arange(side) - (side - 1) // 2) % length, kernel)
    return kernel


class CircularConvolution(LinearOperator):
    """True convolution by one kernel (h, w) or one for each image. The x-update is exact."""

    task = "motion_blur"
    transfer: Tensor

    def __init__(self, shape: Shape, kernel: Tensor) -> None:
        super().__init__()
        self.kernel = kernel.float().reshape(-1, 1, *kernel.shape[-2:])
        self.register_buffer("transfer", rfft2(pad_psf_circularly(self.kernel, *shape[2:])))

    def forward(self, x: Tensor) -> Tensor:
        return apply_fft_filter(x, self.transfer)

    def adjoint(self, y: Tensor) -> Tensor:
        return apply_fft_filter(y, self.transfer.conj())

    def export_parameters(self, index: int) -> dict[str, Tensor]:
        return {"kernel": self.kernel[index % len(self.kernel), 0]}

    def first_guess(self, y: Tensor) -> Tensor:
        return y

    def compute_squared_norm(self, like: Tensor, steps: int = 0) -> BatchScalar:
        return (1 + 1e-5) * self.transfer.abs().amax((2, 3), keepdim=True) ** 2

    def preconditioner(self, weight: BatchScalar) -> LinearMap:
        gain = 1 / (self.transfer.abs().square() + weight)
        return lambda residual: apply_fft_filter(residual, gain)

    def prox(self, v: Tensor, y: Tensor, weight: BatchScalar, start: Tensor | None = None) -> Tensor:
        gain = self.transfer.conj() / (self.transfer.abs().square() + weight)
        return v + irfft2(gain * (rfft2(y) - self.transfer * rfft2(v)), s=v.shape[2:])
