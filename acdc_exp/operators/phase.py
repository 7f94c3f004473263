"""Fourier phase retrieval."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fft import fft2, fftshift, ifft2, ifftshift, irfft2, rfft2
from torch.special import i0e, i1e

from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import BatchScalar, Shape, clamp_min
from acdc_exp.operators import hybrid_input_output
from acdc_exp.operators.base import AmbiguousOperator

MIN_PULL = 0.04
PHASE_CERTAINTY = 3.0


class PhaseRetrieval(AmbiguousOperator):
    """The modulus of the centred orthonormal FFT of (x+1)/2, zero-padded by a quarter of each side."""

    task = "phase_retrieval"
    measurement_is_image = False
    curvature = 0.25
    prox_steps = 4

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, self.size = shape, shape[2:]
        self.margins = shape[2] // 4, shape[3] // 4

    def embed_image(self, x: Tensor) -> Tensor:
        top, left = self.margins
        return F.pad((x + 1) / 2, (left, left, top, top))

    def extract_image(self, field: Tensor) -> Tensor:
        (top, left), (height, width) = self.margins, self.size
        return 2 * field[..., top : top + height, left : left + width] - 1

    def _transform(self, x: Tensor) -> Tensor:
        return fft2(self.embed_image(x), norm="ortho")

    def forward(self, x: Tensor) -> Tensor:
        return fftshift(self._transform(x).abs(), dim=(2, 3))

    def first_guess(self, y: Tensor) -> Tensor:
        return self.extract_image(ifft2(ifftshift(y, dim=(2, 3)), norm="ortho").abs())

    def get_twin(self, x: Tensor) -> Tensor:
        return x.flip(2, 3)

    def find_rough_solutions(self, y: Tensor, noise: BatchGenerator, starts: int) -> list[Tensor]:
        return hybrid_input_output.find_rough_solutions(y, self.size, noise, starts)

    def build_projection(self, y: Tensor, noise_std: float) -> Callable[[Tensor], Tensor]:
        """A faint frequency's phase is uncertain, so it gets the mean over a von Mises law."""
        modulus = hybrid_input_output.symmetrise(y)[..., : y.shape[3] // 2 + 1]
        certainty = PHASE_CERTAINTY * modulus / noise_std**2

        def projected(field: Tensor) -> Tensor:
            spectrum = rfft2(field, norm="ortho")
            size = (spectrum.real**2 + spectrum.imag**2 + 1e-18).sqrt()
            gain = modulus * i1e(certainty * size) / (i0e(certainty * size) * size)
            return irfft2(gain * spectrum, y.shape[2:], norm="ortho")

        return projected

    def preview_measurement(self, y: Tensor) -> Tensor:
        return torch.log1p(10 * y.clamp(min=0)) / 2 - 1

    def prox(self, v: Tensor, y: Tensor, weight: BatchScalar, start: Tensor | None = None) -> Tensor:
        """With the phase held at that of the current x, the objective is a quadratic with Hessian ¼ + weight.

        Under a tiny weight x would stay at its start, which fits y already, so all rounds but the last pull harder.
        """
        x = v if start is None else start
        modulus = ifftshift(y, dim=(2, 3))
        harder = clamp_min(weight, MIN_PULL)
        for pull in [harder] * (self.prox_steps - 1) + [weight]:
            fit = self.extract_image(ifft2(modulus * self._transform(x).sgn(), norm="ortho").real)
            x = (fit / 4 + pull * v) / (1 / 4 + pull)
        return x
