"""The discrepancy test of a result, and the retries with more regularisation that follow a failure."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from acdc_exp.engine.measurement import Measurement
from acdc_exp.engine.result import Result
from acdc_exp.estimation.artifacts import ArtifactMetrics
from acdc_exp.estimation.image_statistics import VALIDATION_PATCH_SIZE, find_max_contrast_patch
from acdc_exp.likelihoods import WhiteGaussian
from acdc_exp.operators import Identity

# Limits of the residual's RMS over the noise std: to retry, and to reject the model.
RETRY_RATIO, MISMATCH_RATIO = 1.3, 1.8
LOCAL_RETRY_RATIO = 1.5  # in the worst patch, where uneven noise would be amplified into a pattern
MIN_PROBED_PIXELS = 2 * VALIDATION_PATCH_SIZE**2  # above it, the validation patch is first retried alone
Solve = Callable[[Measurement], Result]


def exceeds_noise(result: Result, noise_std: float, ratio: float) -> bool:
    """The discrepancy test."""
    return result.residual[0] > ratio * noise_std


def measure_residual(measurement: Measurement, image: Tensor) -> float:
    """The RMS of y − A(image) over the valid samples of y that no light from outside the image reaches."""
    squares = count = 0.0
    for tile in measurement.list_tiles():
        problem = measurement.build_problem((tile[0].source, tile[1].source), torch.device("cpu"))
        operator, x = (
            problem.operator,
            image if measurement.overlap is None else image[..., tile[0].target, tile[1].target],
        )
        weights = torch.outer(*(axis.weight[:: measurement.factor] for axis in tile)).expand_as(problem.y)
        if x.shape != problem.shape:
            outside = torch.ones(problem.shape)
            outside[operator.frame] = 0
            is_inside, x = operator(outside).abs() < 1e-3, operator.first_guess(x)
            weights = weights * is_inside if is_inside.any() else weights
        for mask in (operator.known, problem.weights):
            weights = weights if mask is None else weights * mask
        squares, count = (
            squares + float((weights * (operator(x) - problem.y).square()).sum()),
            count + float(weights.sum()),
        )
    return (squares / max(count, 1e-12)) ** 0.5


def _denoise_only(measurement: Measurement, noise_std: float, solve: Solve) -> Tensor:
    result = solve(
        replace(measurement, likelihood=WhiteGaussian(noise_std), build_operator=lambda *_: Identity(), factor=1)
    )
    return F.interpolate(result.image, scale_factor=measurement.factor, mode="bicubic").clamp_(-1, 1)


def _blend(result: Result, denoised: Tensor, weight: float, cause: str) -> Result:
    action = f"only {weight:.0%} of the sharpening is kept" if weight else "it is left unsharpened"
    doubt = f"the task does not describe this image ({cause}), so {action}; check its settings"
    return replace(result, image=denoised.lerp_(result.image, weight), doubt=doubt)


def solve_with_validation(
    measurement: Measurement, solve: Solve, estimate_noise_std: Callable[[], float], is_psf_estimated: bool = False
) -> Result:
    """Solve a deconvolution; retry at a higher noise level if it fails; fall back on denoising if that fails too.

    `estimate_noise_std` checks a configured level, and is called only after a failure.
    An estimated PSF has passed its own tests and is never exact, so a large residual alone does not reject it.
    """
    first, noise_std = solve(measurement), measurement.likelihood.variance**0.5
    patch = find_max_contrast_patch(first.image, VALIDATION_PATCH_SIZE)
    artifacts = ArtifactMetrics(measurement.y, patch) if measurement.factor == 1 else None
    get_max_std = cache(lambda: max(estimate_noise_std(), noise_std))

    def retry(measurement: Measurement, min_std: float = 0) -> Result:
        std = max(get_max_std(), 2 * noise_std, RETRY_RATIO * first.residual[0], min_std)
        return solve(replace(measurement, likelihood=WhiteGaussian(std)))

    def crop(result: Result) -> Tensor:
        return result.image[(..., *patch)]

    fits = not exceeds_noise(first, noise_std, RETRY_RATIO) and first.worst_residual < LOCAL_RETRY_RATIO * noise_std
    rings = artifacts is not None and artifacts.has_ringing(crop(first))
    if fits and (artifacts is None or not (rings or artifacts.is_large_update(crop(first)))):
        return first
    is_probed = fits and first.image[0, 0].numel() > MIN_PROBED_PIXELS
    if is_probed and artifacts and not artifacts.is_sensitive(crop(first), retry(measurement.crop(patch)).image):
        return first

    result = retry(measurement)
    is_mismatch = not is_psf_estimated and exceeds_noise(result, get_max_std(), MISMATCH_RATIO)
    is_sensitive = artifacts is not None and artifacts.is_sensitive(crop(first), crop(result))
    if artifacts and artifacts.is_noise_amplified(crop(first), crop(result)):
        third = retry(measurement, 2 * result.noise_std)
        result = third if artifacts.is_noise_amplified(crop(result), crop(third)) else result
    elif fits and not rings:
        return first

    if is_mismatch:
        return _blend(result, _denoise_only(measurement, get_max_std(), solve), 0, "no scene fits it within its noise")
    if artifacts and is_sensitive and artifacts.has_ringing(crop(result)):
        denoised = _denoise_only(measurement, get_max_std(), solve)
        weight = artifacts.find_ringing_free_weight(denoised[(..., *patch)], crop(result))
        return _blend(result, denoised, weight, "the result rings")
    return result
