"""Complex images, whose channels are real and imaginary parts in turn, for a prior of real images."""

from dataclasses import replace
from functools import partial
from itertools import cycle

import torch
from torch import Tensor

from acdc_exp.core.spectra import convert_opponent
from acdc_exp.core.tensors import BatchScalar, repeat_per_image
from acdc_exp.priors.base import Denoise, denoise_per_channel
from acdc_exp.priors.condition import WHITE_NOISE, Condition
from acdc_exp.priors.wrappers.base import WrappedPrior


def denoise_as_luma_chroma(denoise: Denoise, x: Tensor, sigma: BatchScalar) -> Tensor:
    """The real part is an image's luma, and a weak imaginary part its chroma. That is half the work."""
    parts, gain = x.unflatten(1, (-1, 2)).flatten(0, 1), 3**0.5
    image = convert_opponent(gain * torch.cat([parts, torch.zeros_like(parts[:, :1])], 1), inverse=True)
    output = denoise(image, gain * repeat_per_image(sigma, x.shape[1] // 2))
    estimate = convert_opponent(output[:, :3])[:, :2].reshape(x.shape) / gain
    if output.shape[1] == 3:
        return estimate
    variance = output[:, 3:].mean(1, True).expand_as(parts).reshape(x.shape)
    return torch.cat([estimate, variance], 1)


class ComplexPrior(WrappedPrior):
    """Denoise each part as a grey image. Where the phase is nearly zero, alternate with luma and chroma."""

    def __init__(self, inner: WrappedPrior, is_nearly_real: bool) -> None:
        super().__init__(inner)
        # The two mappings have different errors, so alternating is better than either.
        self.uses_chroma = cycle([is_nearly_real and self.spec.channels == 3, False])

    def __call__(self, x: Tensor, sigma: BatchScalar, condition: Condition = WHITE_NOISE) -> Tensor:
        denoise = partial(self.inner, condition=replace(condition, is_complex=True))
        is_in_range = isinstance(sigma, Tensor) or 3**0.5 * sigma <= self.spec.max_sigma
        mapping = denoise_as_luma_chroma if next(self.uses_chroma) and is_in_range else denoise_per_channel
        return mapping(denoise, x, sigma)
