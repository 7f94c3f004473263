"""Blur as a camera makes it: light from outside the frame takes part, so x is larger than y."""

import numpy as np
import scipy.ndimage
import torch
import torch.nn.functional as F
from scipy.fft import next_fast_len
from torch import Tensor
from torch.fft import rfft2

from acdc_exp.core.optimize import LinearMap, conjugate_gradients
from acdc_exp.core.spectra import apply_fft_filter
from acdc_exp.core.tensors import BatchScalar, Shape, dot, get_reflection_indices
from acdc_exp.operators.base import LinearOperator
from acdc_exp.operators.circular import pad_psf_circularly
from acdc_exp.operators.separable import SeparableOperator


def _pad_by_reflection(y: Tensor, top: int, left: int, shape: Shape) -> Tensor:
    """y at (top, left) of a larger image, with its reflection around it."""
    for dim, before in ((2, top), (3, left)):
        y = y.index_select(
            dim, get_reflection_indices(y.shape[dim], before, shape[dim] - y.shape[dim] - before, y.device)
        )
    return y


class UnframedConvolution(LinearOperator):
    """The valid part of a true convolution. x is as large as that needs, rounded up to suit the FFT."""

    task = "motion_blur"
    prox_steps = 30
    prox_tolerance = 3e-3
    transfer: Tensor
    outside: Tensor

    def __init__(self, measured: Shape, kernel: Tensor) -> None:
        super().__init__()
        (rows, columns), (height, width) = kernel.shape, measured[2:]
        self.shape: Shape = (
            *measured[:2],
            next_fast_len(height + rows - 1, True),
            next_fast_len(width + columns - 1, True),
        )
        self.top, self.left = rows // 2, columns // 2
        self.frame = (..., slice(self.top, self.top + height), slice(self.left, self.left + width))
        self.register_buffer("transfer", rfft2(pad_psf_circularly(kernel.float(), *self.shape[2:])))
        self.register_buffer("outside", torch.ones(self.shape[2:], dtype=torch.float32))
        self.outside[self.frame] = 0

    def _embed(self, y: Tensor) -> Tensor:
        return F.pad(
            y, (self.left, self.shape[3] - y.shape[3] - self.left, self.top, self.shape[2] - y.shape[2] - self.top)
        )

    def forward(self, x: Tensor) -> Tensor:
        return apply_fft_filter(x, self.transfer)[self.frame]

    def adjoint(self, y: Tensor) -> Tensor:
        return apply_fft_filter(self._embed(y), self.transfer.conj())

    def first_guess(self, y: Tensor) -> Tensor:
        return _pad_by_reflection(y, self.top, self.left, self.shape)

    def preconditioner(self, weight: BatchScalar) -> LinearMap:
        gain = 1 / (self.transfer.abs().square() + weight)
        return lambda residual: apply_fft_filter(residual, gain)

    def prox(self, v: Tensor, y: Tensor, weight: BatchScalar, start: Tensor | None = None) -> Tensor:
        """Were the blurred image known outside the frame too, one FFT division would do. So solve for that border."""
        inverse = 1 / (self.transfer.abs().square() + weight)
        smoothing, roughening = weight * inverse, 1 / (weight * inverse)
        residual = self._embed(y - self(v))
        if start is not None:
            residual = residual + self.outside * apply_fft_filter(start - v, self.transfer)
        smoothed = apply_fft_filter(residual, smoothing)
        border = conjugate_gradients(
            lambda image: self.outside * apply_fft_filter(image, smoothing),
            -self.outside * smoothed,
            lambda image: self.outside * apply_fft_filter(image, roughening),
            steps=self.prox_steps,
            tolerance=self.prox_tolerance * dot(residual, smoothed),
        )
        return v + apply_fft_filter(residual + border, self.transfer.conj() * inverse)


def _make_valid_gaussian_matrix(length: int, std: float, radius: int) -> np.ndarray:
    return scipy.ndimage.gaussian_filter1d(np.eye(length), std, axis=0, radius=radius)[radius : length - radius]


class UnframedGaussianBlur(SeparableOperator):
    task = "gaussian_blur"
    min_singular_value = 3e-4  # no photograph's noise is that low, and a wide blur has most of them below it

    def __init__(self, measured: Shape, std: float) -> None:
        radius, (height, width) = int(4 * std + 0.5), measured[2:]
        super().__init__(
            (*measured[:2], height + 2 * radius, width + 2 * radius), _make_valid_gaussian_matrix, std, radius
        )
        self.radius = radius
        self.frame = (..., slice(radius, radius + height), slice(radius, radius + width))

    def first_guess(self, y: Tensor) -> Tensor:
        return _pad_by_reflection(y, self.radius, self.radius, self.shape)
