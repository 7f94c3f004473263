"""Cartesian magnetic resonance imaging."""

import math
from functools import partial, reduce
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fft import fft2, fftn, fftshift, ifft2, ifftn, ifftshift

from acdc_exp.core.optimize import LinearMap, conjugate_gradients
from acdc_exp.core.tensors import BatchScalar, dot, join_complex, split_complex
from acdc_exp.operators.base import LinearOperator, Prox

PLANE = (-2, -1)
BLACK = -0.8  # the solver's value for no signal; noise and phase errors take the real part a little below it
Crop = tuple[slice, slice]
LinePattern = Literal["regular", "random", "variable"]


def to_kspace(images: Tensor) -> Tensor:
    """The centred, orthonormal FFT of the last two axes."""
    return fftshift(fft2(ifftshift(images, PLANE), norm="ortho"), PLANE)


def to_images(kspace: Tensor) -> Tensor:
    """The inverse of `to_kspace`."""
    return fftshift(ifft2(ifftshift(kspace, PLANE), norm="ortho"), PLANE)


def mix_coils(matrix: Tensor, values: Tensor) -> Tensor:
    """Apply `matrix` (coils, coils) to `values` (..., coils, H, W)."""
    return (matrix @ values.flatten(-2)).view_as(values)


def _expand_coils(maps: Tensor, images: Tensor) -> Tensor:
    """Coil images (B, coils, H, W) from one image for each set of maps, (B, sets, H, W)."""
    return reduce(torch.add, map(torch.mul, maps, images.split(1, 1)))


def _combine_coils(conjugate_maps: Tensor, coil_images: Tensor) -> Tensor:
    """The adjoint of `_expand_coils`. To save an allocation, it overwrites `coil_images`."""
    images = [(maps * coil_images).sum(1) for maps in conjugate_maps[:-1]]
    return torch.stack([*images, coil_images.mul_(conjugate_maps[-1]).sum(1)], 1)


def simulate_coil_maps(count: int, height: int, width: int) -> Tensor:
    """Simulated unit-norm maps (count, H, W) of coils on a circle. They are periodic, as ESPIRiT assumes."""
    coils = 0.75 * torch.exp(2j * math.pi * torch.arange(count) / count)[:, None, None]
    rows = math.pi * (torch.arange(height)[:, None] * 2 / height - 1 - coils.real)
    columns = math.pi * (torch.arange(width) * 2 / width - 1 - coils.imag)
    maps = torch.exp(0.8 * (rows.cos() + columns.cos()) + 0.7j * (rows.sin() - columns.sin()))
    return maps / maps.abs().norm(dim=0)


def sample_kspace_lines(
    count: int, acceleration: float, centre: int, pattern: LinePattern, rng: np.random.Generator
) -> Tensor:
    """A mask of `count` columns: one in `acceleration`, and the `centre` central ones."""
    offsets, kept = np.arange(count) - count // 2, np.zeros(count, bool)
    if pattern == "regular":
        kept[np.arange(0, count, acceleration).astype(int)] = True
    else:
        density = 1 / (1 + (8 * offsets / count) ** 2) if pattern == "variable" else np.ones(count)
        kept[rng.choice(count, math.ceil(count / acceleration), replace=False, p=density / density.sum())] = True
    return torch.from_numpy(kept | ((-centre / 2 <= offsets) & (offsets < centre / 2)))


class MRI(LinearOperator):
    """A(x) = mask · F(Σ maps · x), for complex maps (coils, H, W) or (sets, coils, H, W), and a mask of (H, W).

    The mask may be any shape that broadcasts. Inside the engine x is (B, 2·sets, H, W) and y is (B, 2·coils, H, W):
    real and imaginary parts in turn.
    """

    task, measurement_is_image, is_complex = "mri", False, True
    prox_steps, prox_tolerance = 12, 1e-12  # here the tolerance is a fraction of ‖y‖²
    maps: Tensor
    mask: Tensor

    def __init__(self, maps: Tensor, mask: Tensor) -> None:
        super().__init__()
        self.register_buffer("maps", maps.to(torch.complex64)[(None,) * (4 - maps.ndim)])
        self.shape = (1, 2 * len(self.maps), maps.shape[-2], maps.shape[-1])
        self.register_buffer("mask", mask.float().expand(self.shape[2:]))
        self.curvature = float(
            _combine_coils(self.maps.conj(), self.maps.clone()).abs().sum(1).max()
        )  # Gershgorin's bound

    @property
    def known(self) -> Tensor:
        return self.mask > 0

    def forward(self, x: Tensor) -> Tensor:
        y = self.mask * to_kspace(_expand_coils(self.maps, x if x.is_complex() else join_complex(x)))
        return y if x.is_complex() else split_complex(y)

    def adjoint(self, y: Tensor) -> Tensor:
        return split_complex(_combine_coils(self.maps.conj(), to_images(self.mask * join_complex(y))))

    def prox(self, v: Tensor, y: Tensor, weight: BatchScalar, start: Tensor | None = None) -> Tensor:
        return self.build_prox(y)(v, weight, start)

    def build_prox(self, y: Tensor) -> Prox:
        return partial(self._prox, self.adjoint(y), dot(y, y), self._build_normal_operator())

    def _build_normal_operator(self) -> LinearMap:
        """AᵀA. Masking is a convolution, so it needs no shifts, and no transform along an axis where it is constant."""
        axes = [axis for axis in PLANE if self.mask.diff(dim=axis).any()] or [-1]
        kept, conjugates = ifftshift(self.mask, PLANE).square().to(self.maps.dtype), self.maps.conj().resolve_conj()

        def normal(x: Tensor) -> Tensor:
            spectra = fftn(_expand_coils(self.maps, join_complex(x)), dim=axes).mul_(kept)
            return split_complex(_combine_coils(conjugates, ifftn(spectra, dim=axes)))

        return normal

    def _prox(
        self, adjoint_y: Tensor, energy: Tensor, normal: LinearMap, v: Tensor, weight: BatchScalar, start: Tensor | None
    ) -> Tensor:
        x = v if start is None else start
        return x + conjugate_gradients(
            lambda step: normal(step) + weight * step,
            adjoint_y - normal(x) + weight * (v - x),
            self.preconditioner(weight),
            steps=self.prox_steps,
            tolerance=self.prox_tolerance * energy,
        )

    def compute_squared_norm(self, like: Tensor, steps: int = 0) -> BatchScalar:
        return self.curvature * (1 + 1e-5)

    def first_guess(self, y: Tensor) -> Tensor:
        """The zero-filled reconstruction."""
        return self.adjoint(y) / self.curvature

    def to_display_image(self, x: Tensor) -> Tensor:
        return join_complex(x).norm(dim=1, keepdim=True) - 1

    def preview_measurement(self, y: Tensor) -> Tensor:
        return self.to_display_image(self.first_guess(y))

    def to_raw_measurement(self, y: Tensor) -> Tensor:
        return join_complex(y) / 2

    def export_parameters(self, index: int) -> dict[str, Tensor]:
        return {"maps": self.maps.squeeze(0), "mask": self.mask}


class WhitenedMRI(MRI):
    """The model of a scan with prewhitened coils. The first channel of x is `BLACK` where there is no signal.

    colouring: (coils, coils), from the whitened coils back to the scanner's.
    gain: the displayed value, above −1, of a magnitude of 1.
    crop: the rows and columns that are shown; None for all.
    """

    colouring: Tensor
    origin: Tensor

    def __init__(self, maps: Tensor, mask: Tensor, colouring: Tensor, gain: float, crop: Crop | None) -> None:
        super().__init__(maps, mask)
        self.gain, self.crop = gain, crop
        self.register_buffer("colouring", colouring)
        self.register_buffer("origin", torch.zeros(1, 2 * len(maps), *maps.shape[2:]))
        self.origin[:, 0] = BLACK

    def first_guess(self, y: Tensor) -> Tensor:
        return super().first_guess(y - self(self.origin)) + self.origin

    def compute_magnitude(self, x: Tensor) -> Tensor:
        """The root sum of squares over the scanner's coils, (B, 1, H, W)."""
        coil_images = _expand_coils(self.maps, join_complex(x.to(self.origin.device) - self.origin))
        return torch.view_as_real(mix_coils(self.colouring, coil_images)).norm(dim=(1, 4))[:, None].to(x.device)

    def to_display_image(self, x: Tensor) -> Tensor:
        return self.gain * self.compute_magnitude(x)[(..., *(self.crop or ()))] - 1

    def to_raw_measurement(self, y: Tensor) -> Tensor:
        return self.gain / 2 * mix_coils(self.colouring, join_complex(y - self(self.origin)))

    def export_parameters(self, index: int) -> dict[str, Tensor]:
        return {"maps": F.normalize(mix_coils(self.colouring, self.maps), dim=1).squeeze(0), "mask": self.mask}
