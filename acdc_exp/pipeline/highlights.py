"""Deconvolving sources far above the prior's range, such as stars and street lights.

The image is x = min(x, white) + excess. Richardson–Lucy finds the excess in linear light, with clipped samples as
lower bounds. Where the excess contributes to y, y is replaced by the blur of the rest, which the solver then restores.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import torch
from torch import Tensor

from acdc_exp.core.tiling import blend_into
from acdc_exp.engine.measurement import Measurement
from acdc_exp.operators import LinearOperator
from acdc_exp.solvers.base import Problem
from acdc_exp.solvers.richardson_lucy import iterate_richardson_lucy

GAMMA = 2.2
DETECTION_STEPS, DETECTION_THRESHOLD = 8, 2.5  # in units of white; daylight photographs reach 2.3, night shots 3
NOISE_GAIN = 4  # the peak that those steps make of noise, in stds
MAX_STEPS, CHECK_STEPS = 200, 5
STALL_RATIO = 0.85  # of successive residuals; further steps would fit the noise and the errors of the PSF
MAX_RESIDUAL_RATIO = 3  # to the noise: a PSF that is too wide gives spikes too, but they do not fit y
CLIPPING_MARGIN = 2.5  # in noise stds: noise and compression come after the sensor's clipping


def _deconvolve(problem: Problem, intensity: Tensor, threshold: float, gamma: float) -> Iterator[Tensor]:
    assert isinstance(problem.operator, LinearOperator)
    weights = None if problem.weights is None else problem.weights[:, : intensity.shape[1]]
    return iterate_richardson_lucy(problem.operator, intensity**gamma, weights, intensity > threshold, True)


def _separate_tile(problem: Problem, ceiling: float, gamma: float) -> tuple[Tensor, Tensor] | None:
    """The change of y and the excess, on the scale [-1, 1]."""
    blur, intensity, noise_std = problem.operator, ((problem.y + 1) / 2).clamp(min=0), problem.noise_variance**0.5 / 2
    threshold = (ceiling + 1) / 2 - CLIPPING_MARGIN * noise_std
    brightest = _deconvolve(problem, intensity.amax(1, keepdim=True), threshold, gamma)
    if (
        next(islice(brightest, DETECTION_STEPS - 1, None)).max() ** (1 / gamma)
        < DETECTION_THRESHOLD + NOISE_GAIN * noise_std
    ):
        return None
    previous = torch.inf
    for light in islice(_deconvolve(problem, intensity, threshold, gamma), CHECK_STEPS - 1, MAX_STEPS, CHECK_STEPS):
        predicted = blur(light).clamp(min=0) ** (1 / gamma)
        residual = float((predicted - intensity)[intensity <= threshold].square().mean().sqrt())
        if residual > STALL_RATIO * previous:
            break
        previous = residual
    if (predicted - intensity)[intensity < min(threshold, 1)].square().mean().sqrt() > MAX_RESIDUAL_RATIO * noise_std:
        return None
    capped = light.clamp(max=1)
    contribution = predicted - blur(capped).clamp(min=0) ** (1 / gamma)
    fraction = contribution.square() / (contribution.square() + noise_std**2)
    return 2 * fraction * (blur(capped ** (1 / gamma)) - intensity), 2 * (light[blur.frame] ** (1 / gamma) - 1).clamp(
        min=0
    )


def separate_highlights(
    measurement: Measurement, is_gamma_encoded: bool, device: torch.device
) -> tuple[Measurement, Tensor] | None:
    """The measurement of a linear blur without the excess, and the excess; None if the image has none."""
    y, maximum = measurement.y, float(measurement.y.max())
    ceiling = maximum if (y == maximum).sum() > 3 else torch.inf  # a sensor that clips gives one value many times
    outputs = None
    for tile in measurement.list_tiles():
        problem = measurement.build_problem((tile[0].source, tile[1].source), device)
        if separated := _separate_tile(problem, ceiling, GAMMA if is_gamma_encoded else 1):
            outputs = outputs or (y.clone(), torch.zeros_like(y))
            for output, values in zip(outputs, separated, strict=True):
                blend_into(output, values.cpu(), tile)
    return outputs and (replace(measurement, y=outputs[0]), outputs[1])
