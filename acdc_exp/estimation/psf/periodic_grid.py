"""An image padded for FFT convolution, and the least-squares fit of a kernel on that grid."""

from collections.abc import Callable

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.fft import irfft2, rfft2

from acdc_exp.core.tensors import pad_with_zeros
from acdc_exp.operators.circular import pad_psf_circularly


def compute_gradients(x: Tensor) -> Tensor:
    """Periodic backward differences (1, 2, H, W) of an image (1, 1, H, W)."""
    return torch.cat([x - x.roll(1, 2), x - x.roll(1, 3)], 1)


def _crop_around_origin(images: Tensor, radius: int) -> Tensor:
    return images.roll((radius, radius), (2, 3))[..., : 2 * radius + 1, : 2 * radius + 1]


def minimise_nonnegative(descend: Callable[[Tensor], Tensor], start: Tensor, steps: int) -> Tensor:
    """Accelerated projected gradient descent from `start`; `descend` takes one unconstrained gradient step."""
    iterate = extrapolated = start
    for step in range(steps):
        previous, iterate = iterate, descend(extrapolated).relu()
        extrapolated = previous.lerp(iterate, 1 + step / (step + 3))
    return iterate


class PeriodicGrid:
    """A grey image (1, 1, H, W), padded for kernels of an odd `side`. Samples that are not `known` are imputed."""

    def __init__(self, grey: Tensor, side: int) -> None:
        self.side = side
        self.size = [next_fast_len(max(length, side) + side, True) for length in grey.shape[2:]]
        self.known = pad_with_zeros(torch.ones_like(grey), *self.size) > 0
        self.known_gradients = self.known & self.known.roll(1, 2) & self.known.roll(1, 3)
        for length in self.size:
            ramp = torch.linspace(0, 1, length - grey.shape[2] + 2)[1:-1, None]
            grey = torch.cat([grey, grey[:, :, -1:].lerp(grey[:, :, :1], ramp)], 2).mT
        self.padded = grey.contiguous()
        impulse = pad_psf_circularly(torch.ones(1, 1, 1, 1), *self.size)
        self.laplacian = rfft2(compute_gradients(impulse)).abs().square().sum(1, True)

    def to_transfer(self, kernel: Tensor) -> Tensor:
        return rfft2(pad_psf_circularly(kernel, *self.size))

    def to_image(self, spectrum: Tensor) -> Tensor:
        return irfft2(spectrum, s=self.size)

    def to_taps(self, spectrum: Tensor) -> Tensor:
        """The adjoint of `to_transfer`."""
        return _crop_around_origin(self.to_image(spectrum), self.side // 2)

    def impute_padding(self, predicted: Tensor) -> None:
        """Fill the unknown samples from the spectrum of the `predicted` blurred image."""
        self.padded = self.padded.where(self.known, self.to_image(predicted))

    def deconvolve(self, kernel: Tensor, regularisation: Tensor | float) -> Tensor:
        """The spectrum of the Tikhonov solution, with `regularisation` added to |K|². It also imputes the padding."""
        transfer = self.to_transfer(kernel)
        inverse = transfer.conj() / (transfer.abs().square() + regularisation)
        for _ in range(3):
            spectrum = rfft2(self.padded) * inverse
            self.impute_padding(spectrum * transfer)
        return spectrum

    def impute_gradients(self, predicted: Tensor) -> Tensor:
        """The spectrum of the image's gradients, with the unknown ones taken from the `predicted` spectrum."""
        return rfft2(compute_gradients(self.padded).where(self.known_gradients, self.to_image(predicted)))


def solve_kernel(grid: PeriodicGrid, sharp: Tensor, blurred: Tensor, start: Tensor, ridge: float, steps: int) -> Tensor:
    """argmin ‖k ∗ sharp − blurred‖² / ‖sharp‖² + ridge·‖k‖² over k ≥ 0, from spectra (1, C, …) on the `grid`."""
    size = 2 * [next_fast_len(2 * grid.side, True)]
    autocorrelation = grid.to_image((sharp.real**2 + sharp.imag**2).sum(1, True))
    energy = autocorrelation[..., :1, :1] + 1e-9
    target = grid.to_taps((blurred * sharp.conj()).sum(1, True)) / energy
    gram = rfft2(pad_psf_circularly(_crop_around_origin(autocorrelation, grid.side - 1) / energy, *size)).real + ridge
    gain, offset = 1 - gram / gram.max(), target / gram.max()

    def descend(kernel: Tensor) -> Tensor:
        return irfft2(gain * rfft2(kernel, s=size), s=size)[..., : grid.side, : grid.side] + offset

    return minimise_nonnegative(descend, start, steps)[0, 0]
