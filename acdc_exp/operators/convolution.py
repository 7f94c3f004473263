"""Blur by an arbitrary point-spread function, and its saturating variant."""

from collections.abc import Sequence
from functools import partial

import torch
from scipy.fft import next_fast_len
from torch import Tensor, nn
from torch.fft import fft, ifft, irfft, rfft, rfft2

from acdc_exp.core.optimize import LinearMap, iterate_conjugate_gradients
from acdc_exp.core.tensors import BatchScalar, Shape, get_reflection_indices, pad_with_zeros
from acdc_exp.operators.base import LinearOperator, SmoothOperator
from acdc_exp.operators.circular import pad_psf_circularly


class _Axis(nn.Module):
    """A line that wraps round. It starts with the image, and has room for the margins that a kernel reaches."""

    margins: Tensor
    sources: Tensor

    def __init__(self, length: int, taps: int) -> None:
        super().__init__()
        self.length, before, after = length, taps // 2, (taps - 1) // 2
        self.period = 4 * next_fast_len(-(-(length + taps - 1) // 4), real=True)  # far quicker if it halves twice
        positions = torch.arange(-before, length + after)
        outside = (positions < 0) | (positions >= length)
        self.register_buffer("margins", positions[outside] % self.period)
        self.register_buffer("sources", get_reflection_indices(length, before, after)[outside])

    def extended(self, lines: Tensor, reflect: bool) -> Tensor:
        lines = pad_with_zeros(lines, self.period)
        return lines.index_copy_(-1, self.margins, lines.index_select(-1, self.sources)) if reflect else lines

    def cropped(self, lines: Tensor, fold: bool) -> Tensor:
        """The adjoint of `extended`."""
        if fold:
            lines.index_add_(-1, self.sources, lines.index_select(-1, self.margins))
        return lines[..., : self.length]


class _PeriodicGrid(nn.Module):
    """Filtering one axis at a time, which transforms no row of the margins and transposes only twice."""

    def __init__(self, size: Sequence[int], taps: Sequence[int]) -> None:
        super().__init__()
        self.down, self.across = map(_Axis, size, taps)
        self.size = self.down.period, self.across.period

    def transfer(self, kernel: Tensor) -> Tensor:
        return rfft2(pad_psf_circularly(kernel, *self.size)).mT.contiguous()

    def filtered(self, image: Tensor, gain: Tensor, reflect: bool = False, fold: bool = False) -> Tensor:
        rows = rfft(self.across.extended(image, reflect))
        columns = ifft(fft(self.down.extended(rows.mT, reflect)) * gain)
        return self.across.cropped(irfft(self.down.cropped(columns, fold).mT, self.size[1]), fold)


def _find_used_taps(is_used: Tensor) -> int:
    """Along one axis of a kernel, without as many zeros at each end as both have."""
    unused = (is_used | is_used.flip(0)).int().argmax()
    return len(is_used) - 2 * int(unused)


class Convolution(LinearOperator):
    """True convolution with reflection padding, by one kernel (h, w) or one for each image."""

    task = "motion_blur"
    prox_tolerance = 5e-3  # a fiftieth of it takes over twice the steps, and gains about 0.04 dB
    transfer: Tensor
    power: Tensor

    def __init__(self, shape: Shape, kernel: Tensor) -> None:
        super().__init__()
        self.kernel = kernel = kernel.float().reshape(-1, 1, *kernel.shape[-2:])
        is_used = (kernel[0, 0] != 0) | (len(kernel) > 1)  # or an image's rounding would depend on its neighbours
        self.grid = _PeriodicGrid(shape[2:], (_find_used_taps(is_used.any(1)), _find_used_taps(is_used.any(0))))
        self.register_buffer("transfer", self.grid.transfer(kernel))
        # The preconditioner's grid shapes each step, so it must be the same alone and in a batch.
        self.torus = _PeriodicGrid(shape[2:], [side // 2 + 1 for side in kernel.shape[2:]])
        self.register_buffer("power", self.torus.transfer(kernel).abs().square())

    def forward(self, x: Tensor) -> Tensor:
        return self.grid.filtered(x, self.transfer, reflect=True)

    def adjoint(self, y: Tensor) -> Tensor:
        return self.grid.filtered(y, self.transfer.conj(), fold=True)

    def first_guess(self, y: Tensor) -> Tensor:
        return y

    def export_parameters(self, index: int) -> dict[str, Tensor]:
        return {"kernel": self.kernel[index % len(self.kernel), 0]}

    def prox(self, v: Tensor, y: Tensor, weight: BatchScalar, start: Tensor | None = None) -> Tensor:
        """Solved for the residual, in which the borders upset the preconditioner much less than they do in x."""
        x = spread = v

        def normal(step: Tensor) -> Tensor:
            nonlocal spread  # x moves along it, which spares a last adjoint
            spread = self.adjoint(step)
            return (weight * step).add_(self(spread))

        precondition, steps = self.preconditioner(weight), self.prox_steps
        for length, _ in iterate_conjugate_gradients(
            normal, y - self(v), precondition, steps=steps, relative_tolerance=self.prox_tolerance
        ):
            x = torch.addcmul(x, length, spread)
        return x

    def preconditioner(self, weight: BatchScalar) -> LinearMap:
        """The circulant inverse, which is exact away from the borders."""
        return partial(self.torus.filtered, gain=1 / (self.power + weight))


def _decode_srgb(value: Tensor) -> Tensor:
    return torch.where(value > 0.04045, ((value.clamp(min=0.04045) + 0.055) / 1.055) ** 2.4, value / 12.92)


def _encode_srgb(light: Tensor) -> Tensor:
    return torch.where(light > 0.0031308, 1.055 * light.clamp(min=0.0031308) ** (1 / 2.4) - 0.055, 12.92 * light)


class SaturatedBlur(SmoothOperator):
    """Blur in linear light, then gain, clipping at white, and the sRGB curve."""

    task = "saturated_blur"

    def __init__(self, blur: LinearOperator, gain: float) -> None:
        super().__init__()
        self.blur, self.gain, self.curvature = blur, gain, gain
        self.shape, self.frame = blur.shape, blur.frame

    def forward(self, x: Tensor) -> Tensor:
        light = self.gain * self.blur(_decode_srgb((x + 1) / 2))
        return 2 * _encode_srgb(light.clamp(max=1)) - 1

    def export_parameters(self, index: int) -> dict[str, Tensor]:
        return self.blur.export_parameters(index) | {"gain": torch.tensor(self.gain)}

    def first_guess(self, y: Tensor) -> Tensor:
        return self.blur.first_guess(2 * _encode_srgb(_decode_srgb((y + 1) / 2) / self.gain) - 1)
