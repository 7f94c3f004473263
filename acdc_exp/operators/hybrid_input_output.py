"""Guesses for a phase retrieval, made without a prior network.

Rough solutions come from hybrid input-output with a little total-variation smoothing. It runs on one grey view at a
time, so that the colour channels cannot settle on different turns and shifts, and on the lowest frequencies, which
stand clearest of the noise.
"""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fft import ifftshift, irfft2, rfft2

from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import pad_with_zeros

CANVAS = 48  # frequencies a side
ROUNDS, SETTLING_ROUNDS = 300, 30
SMOOTHING, EDGE = 0.17, 0.07  # the step of the smoothing, and the difference above which it sees an edge
ROUGHNESS_WEIGHT = 0.003
KEPT_PER_VIEW = 2


def _smooth(x: Tensor) -> Tensor:
    across, down = (x.diff(dim=dim).clamp(-EDGE, EDGE) for dim in (3, 2))
    return x + SMOOTHING * (F.pad(across, (1, 1)).diff(dim=3) + F.pad(down, (0, 0, 1, 1)).diff(dim=2))


def symmetrise(y: Tensor) -> Tensor:
    """With frequency 0 first. A real image gives each value twice."""
    modulus = ifftshift(y, dim=(2, 3))
    return (modulus + modulus.flip(2, 3).roll((1, 1), (2, 3))) / 2


def _crop_spectrum(y: Tensor) -> Tensor:
    """The modulus of a shrunken copy of the padded image, with frequency 0 first."""
    for dim in (2, 3):
        length = y.shape[dim]
        kept = min(length, CANVAS)
        y = y.narrow(dim, length // 2 - kept // 2, kept) * (kept / length) ** 0.5
    return symmetrise(y).clamp(min=0)


def _hybrid_input_output(modulus: Tensor, starts: Tensor) -> Tensor:
    """For moduli (N, 1, ·, ·), the best few results of `starts` (N, S, h, w) in [0, 1]."""
    padded_size, (height, width) = modulus.shape[2:], starts.shape[2:]
    modulus = modulus[..., : padded_size[1] // 2 + 1]

    def fit_modulus(x: Tensor) -> Tensor:
        spectrum = rfft2(x, norm="ortho")
        gain = modulus * (spectrum.real**2 + spectrum.imag**2 + 1e-12).rsqrt()
        return irfft2(spectrum * gain, padded_size, norm="ortho")

    def fit_image(x: Tensor) -> Tensor:
        return pad_with_zeros(_smooth(x[..., :height, :width]).clamp(0, 1), *padded_size)

    x = pad_with_zeros(starts, *padded_size)
    for k in range(ROUNDS):
        fitted = fit_modulus(x)
        x = fitted.lerp(fit_image(2 * fitted - x) + x - fitted, 1 - (k / ROUNDS) ** 10 / 2)
    for _ in range(SETTLING_ROUNDS):
        x = fit_image(fit_modulus(x))

    misfit, x = (rfft2(x, norm="ortho").abs() - modulus).square().mean((2, 3)), x[..., :height, :width]
    roughness = sum(x.diff(dim=dim).abs().sum((2, 3)) for dim in (2, 3)) / (height * width)
    best = (misfit + ROUGHNESS_WEIGHT * roughness).argsort(1)[:, :KEPT_PER_VIEW]
    return x.take_along_dim(best[..., None, None], 1)


def find_rough_solutions(y: Tensor, size: tuple[int, int], noise: BatchGenerator, starts: int) -> list[Tensor]:
    """Batches of images: the best of so many random starts on the brightness, and on each of three channels."""
    views = torch.stack([y.mean(1), *(y[:, channel % y.shape[1]] for channel in range(3))], 1)
    moduli = _crop_spectrum(views)
    small = [
        max(round(side * new / old), 1) for side, new, old in zip(size, moduli.shape[2:], y.shape[2:], strict=True)
    ]
    draws = torch.special.ndtr(noise.like(y.new_empty(*views.shape[:2], starts, *small)))
    together = views.shape[1] * (1 if y.is_cpu else len(y))  # one image at a time stays in a CPU's cache
    parts = (part.flatten(0, 1).split(together) for part in (moduli[:, :, None], draws))
    found = torch.cat(list(map(_hybrid_input_output, *parts))).view(len(y), -1, *small)
    # Frequency 0 gives each channel's mean.
    means = y[:, :, y.shape[2] // 2, y.shape[3] // 2, None, None] * y[0, 0].numel() ** 0.5 / (size[0] * size[1])
    greys = F.interpolate(found - found.mean((2, 3), keepdim=True), size, mode="bicubic")
    return [2 * (grey + means) - 1 for grey in greys.split(1, 1)]
