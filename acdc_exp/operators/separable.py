"""Operators that act on rows and columns apart, A(X) = B·X·Cᵀ: Gaussian blur and downsampling."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import scipy.ndimage
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acdc_exp.core.constraints import Positive, PositiveInt
from acdc_exp.core.errors import UserError
from acdc_exp.core.tensors import Shape
from acdc_exp.operators.base import SpectralOperator


def make_gaussian_matrix(length: int, std: float, radius: int) -> np.ndarray:
    return scipy.ndimage.gaussian_filter1d(np.eye(length), std, axis=0, mode="mirror", radius=radius)


def make_circulant_matrix(length: int, std: float, radius: int, gain: float) -> np.ndarray:
    return gain * scipy.ndimage.gaussian_filter1d(np.eye(length), std, axis=0, mode="wrap", radius=radius)


def _radius(std: float, kernel_size: int) -> int:
    if kernel_size % 2 == 0:
        raise UserError(f"task.kernel_size={kernel_size} has no centre pixel; use an odd size")
    return min(int(4 * std + 0.5), kernel_size // 2)


def make_bicubic_matrix(length: int, factor: int) -> np.ndarray:
    """Keys' cubic (a = −0.5), stretched by `factor`, over a mirrored edge that repeats the border pixel."""
    rows = np.arange(-(-length // factor))[:, None]
    taps = rows * factor + np.arange(-2 * factor, 3 * factor)
    d = np.abs(taps - ((rows + 0.5) * factor - 0.5)) / factor
    weights = np.where(d <= 1, (1.5 * d - 2.5) * d**2 + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2) * (d < 2)
    taps %= 2 * length
    matrix = np.zeros((len(rows), length))
    np.add.at(matrix, (rows, np.minimum(taps, 2 * length - 1 - taps)), weights)
    return matrix / matrix.sum(1, keepdims=True)


@lru_cache(maxsize=8)
@torch.inference_mode(False)  # cached tensors outlive the caller's inference mode
def _factorise(threshold: float, make: Callable[..., np.ndarray], *arguments: float) -> tuple[Tensor, ...]:
    matrix = torch.from_numpy(make(*arguments))
    u, s, vt = torch.linalg.svd(matrix, full_matrices=False)
    return tuple(part.float() for part in (matrix, u[:, s >= threshold], s[s >= threshold], vt[s >= threshold]))


class _Axis(nn.Module):
    """One axis' matrix and its thin SVD."""

    matrix: Tensor
    u: Tensor
    s: Tensor
    vt: Tensor

    def __init__(self, threshold: float, make: Callable[..., np.ndarray], *arguments: float) -> None:
        super().__init__()
        for name, part in zip(("matrix", "u", "s", "vt"), _factorise(threshold, make, *arguments), strict=True):
            self.register_buffer(name, part)


class SeparableOperator(SpectralOperator):
    min_singular_value = 0.0  # weaker ones are left out of the SVD

    def __init__(self, shape: Shape, make: Callable[..., np.ndarray], *arguments: float) -> None:
        super().__init__()
        self.shape: Shape = shape
        self.rows = _Axis(self.min_singular_value, make, shape[2], *arguments)
        self.columns = _Axis(self.min_singular_value, make, shape[3], *arguments)
        self.register_buffer("singular_values", torch.outer(self.rows.s, self.columns.s))

    def forward(self, x: Tensor) -> Tensor:
        return self.rows.matrix.to(x.dtype) @ (x @ self.columns.matrix.T.to(x.dtype))

    def adjoint(self, y: Tensor) -> Tensor:
        return self.rows.matrix.T.to(y.dtype) @ y @ self.columns.matrix.to(y.dtype)

    def export_parameters(self, index: int) -> dict[str, Tensor]:
        return {"rows": self.rows.matrix, "columns": self.columns.matrix}

    def truncate_singular_values(self, threshold: float) -> Tensor:
        return self.singular_values * torch.outer(self.rows.s >= threshold, self.columns.s >= threshold)

    def to_spectrum(self, x: Tensor) -> Tensor:
        return self.rows.vt @ (x @ self.columns.vt.T)

    def from_spectrum(self, spectrum: Tensor) -> Tensor:
        return self.rows.vt.T @ spectrum @ self.columns.vt

    def data_spectrum(self, y: Tensor) -> Tensor:
        return self.rows.u.T @ (y @ self.columns.u)


class GaussianBlur(SeparableOperator):
    """A Gaussian cut off at 4 std or at the kernel's edge, with reflection padding."""

    task = "gaussian_blur"

    def __init__(self, shape: Shape, std: Positive, kernel_size: PositiveInt) -> None:
        super().__init__(shape, make_gaussian_matrix, std, _radius(std, kernel_size))

    def first_guess(self, y: Tensor) -> Tensor:
        return y


class CircularBlur(SeparableOperator):
    """A Gaussian blur that wraps round the borders, times `gain`, which is then its norm."""

    task = "circular_blur"

    def __init__(self, shape: Shape, std: Positive, kernel_size: PositiveInt, gain: Positive) -> None:
        super().__init__(shape, make_circulant_matrix, std, _radius(std, kernel_size), gain**0.5)
        self.gain, self.curvature = gain, gain**2

    def first_guess(self, y: Tensor) -> Tensor:
        return y / self.gain


class Downsampling(SeparableOperator):
    """Antialiased bicubic downsampling; a side that `factor` does not divide is rounded up."""

    task = "sr"

    def __init__(self, shape: Shape, factor: PositiveInt) -> None:
        if factor > max(shape[2:]):
            raise UserError(f"task.factor={factor} exceeds the {shape[3]}×{shape[2]} image; lower it")
        super().__init__(shape, make_bicubic_matrix, factor)
        self.factor, self.size, self.curvature = factor, shape[2:], factor**-2

    def first_guess(self, y: Tensor) -> Tensor:
        return F.interpolate(y, scale_factor=self.factor, mode="bicubic")[..., : self.size[0], : self.size[1]]
