"""Restoring the pages of an image file or array."""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from acdc_exp.core.display import Progress, make_subprogress
from acdc_exp.data.files.image_file import Series
from acdc_exp.data.image_format import ChannelGroup, Group, ImageFormat
from acdc_exp.data.images import MIN_FRACTION
from acdc_exp.engine.measurement import Measurement
from acdc_exp.engine.result import Result
from acdc_exp.estimation.image_statistics import MIN_SIDE
from acdc_exp.estimation.letterbox import find_content_box
from acdc_exp.estimation.psf.correction import correct_psf
from acdc_exp.likelihoods import Likelihood, WhiteGaussian
from acdc_exp.pipeline.defects import correct_defects
from acdc_exp.pipeline.highlights import separate_highlights
from acdc_exp.pipeline.psf import estimate_psf, measure_psf_width
from acdc_exp.pipeline.restore import MeteredSolver, Restored, SolverContext
from acdc_exp.pipeline.validation import measure_residual, solve_with_validation
from acdc_exp.tasks.base import Task
from acdc_exp.tasks.deblurring import Blur
from acdc_exp.tasks.pointwise import Denoising

MAX_SAMPLED_PAGES, MAX_SAMPLED_PIXELS = 8, 8_000_000  # for a stack's noise
MIN_FRACTION_IF_ESTIMATED = 1 / 4  # of a customary range. A configured noise level refers to that range
NIGHT_NOISE_FACTOR = 2  # with highlights, an estimated PSF is less exact, and its errors would ring
NOISE_MARGIN = 4  # in noise stds; a sample further outside [-1, 1] is not just noisy


def build_image_format(task: Task, series: Series) -> ImageFormat:
    if not task.reads_images:
        return ImageFormat(series, None)
    is_estimated = task.get_configured_noise() is None
    min_fraction = MIN_FRACTION_IF_ESTIMATED if is_estimated else MIN_FRACTION
    return ImageFormat(series, min_fraction, task.get_known_mask, is_adaptive=is_estimated)


def _clip_to_range(measurement: Measurement) -> tuple[Measurement, Tensor | None]:
    """The measurement without what lies far outside the prior's range, and that excess at the result's size."""
    y, limit = measurement.y, 1 + NOISE_MARGIN * measurement.likelihood.level
    if -limit <= y.min() and y.max() <= limit:
        return measurement, None
    clipped = torch.where(y.abs() > limit, y.sign(), y)
    return replace(measurement, y=clipped), F.interpolate(y - clipped, scale_factor=measurement.factor)


def _solve_image(
    task: Task, part: ChannelGroup, likelihood: Likelihood, solve: MeteredSolver, is_psf_estimated: bool = False
) -> Result:
    """With a known operator. What lies outside the prior's range bypasses the prior, and is added to its result."""
    measurement = remainder = task.build_measurement(part, likelihood)
    is_deconvolution = task.is_deconvolution and min(part.pixels.shape[1:]) >= MIN_SIDE
    is_estimated, highlights, excess = task.get_configured_noise() is None, None, None
    if is_deconvolution and isinstance(task, Blur) and task.is_linear:
        separated = separate_highlights(measurement, part.is_8_bit, solve.context.device)
        remainder, highlights = separated or (measurement, None)
        if separated and is_psf_estimated and is_estimated:
            remainder = replace(remainder, likelihood=WhiteGaussian(NIGHT_NOISE_FACTOR * likelihood.level))
    if task.reads_images:
        remainder, excess = _clip_to_range(remainder)
    if is_deconvolution and not solve.context.method.is_sampling:
        result = solve_with_validation(
            remainder, solve, lambda: 0 if is_estimated else task.estimate_noise([part]).level, is_psf_estimated
        )
    else:
        result = solve(remainder)
    for addition in (excess, highlights):
        if addition is not None:
            result.map_images(addition.add)
    task.postprocess(result, part, remainder)
    result.image = result.image.clamp_(-1, 1) if part.is_8_bit else result.image
    result.residual = [measure_residual(measurement, result.image)]
    return result


def _deblur_image(task: Blur, part: ChannelGroup, likelihood: Likelihood, solve: MeteredSolver) -> Result:
    """With the given PSF, a correction of it that the image clearly prefers, or an estimate."""
    y, remark = task.build_measurement(part, likelihood).y, None
    if task.has_psf():
        is_checked = task.is_linear and task.detects_defects()
        if not is_checked or (kernel := correct_psf(y, task.get_given_kernel(), likelihood.level)) is None:
            return _solve_image(task, part, likelihood, solve)
        remark = "a flipped, rotated or narrower PSF fits much better, so it is used; task.defects=false keeps yours"
    else:
        kernel, cost = estimate_psf(task, y, likelihood.level)
        solve.cost.update(cost)
    if kernel is None:
        denoising = Denoising(noise_std=task.noise_std, photons=task.photons, correlation=task.correlation)
        result = _solve_image(denoising, part, denoising.get_likelihood([part]), solve)
        remark = "no blur explains the image better than none, so it is only denoised"
    else:
        result = _solve_image(
            replace(task, kernel=kernel.numpy(), pick=None), part, likelihood, solve, not task.has_psf()
        )
    result.kernel, result.remark = task.psf if kernel is None else kernel, remark
    result.found["blur_std"] = measure_psf_width(result.kernel)
    return result


def restore_channel_group(task: Task, part: ChannelGroup, likelihood: Likelihood, solve: MeteredSolver) -> Result:
    """Letterbox borders are left out of a deblurring: no blurred scene has their edges."""
    if isinstance(task, Blur):
        box = find_content_box(part.pixels)
        result = _deblur_image(task, part.crop(*box), likelihood, solve)
        result.paste_into(part.pixels[None], box)
    else:
        result = _solve_image(task, part, likelihood, solve)
    return replace(result, cost=dict(solve.cost))


class ImageRestorer:
    """Pages are restored one by one. Those of one channel share an intensity range and a noise estimate."""

    def __init__(self, task: Task, series: Series, context: SolverContext) -> None:
        self.task, self.context, self.count = task, context, series.count
        self.format = build_image_format(task, series)
        self.likelihoods: dict[Group, Likelihood] = {}

    def correct_defects(self, part: ChannelGroup) -> tuple[ChannelGroup, dict[str, float]]:
        return correct_defects(part, self.task.detects_defects())

    def get_likelihood(self, part: ChannelGroup, part_index: int) -> Likelihood:
        if part.group not in self.likelihoods:
            pages = [index for index in range(self.count) if self.format.series.channel(index) == part.group[0]]
            count = max(min(MAX_SAMPLED_PAGES, MAX_SAMPLED_PIXELS // part.pixels[0].numel(), len(pages)), 1)
            sample = (self.format.decode_page(pages[(2 * k + 1) * len(pages) // (2 * count)]) for k in range(count))
            parts = [part] if len(pages) == 1 else [self.correct_defects(page[part_index])[0] for page in sample]
            self.likelihoods[part.group] = self.task.get_likelihood(parts)
        return self.likelihoods[part.group]

    def restore_page(self, index: int, progress: Progress) -> Restored:
        parts, results = self.format.decode_page(index), []
        for part_index, part in enumerate(parts):
            corrected, found = self.correct_defects(part)
            solve = MeteredSolver(self.context, make_subprogress(progress, part_index / len(parts), 1 / len(parts)))
            results.append(
                restore_channel_group(self.task, corrected, self.get_likelihood(corrected, part_index), solve)
            )
            results[-1].found = found | results[-1].found
        draws = zip(*(result.samples for result in results if result.samples is not None), strict=True)
        samples = [
            self.format.series.to_stored_layout(self.encode_page(index, parts, list(images))) for images in draws
        ]
        return Restored(self.encode_page(index, parts, [result.image for result in results]), results, parts, samples)

    def encode_page(self, index: int, parts: list[ChannelGroup], images: list[Tensor]) -> np.ndarray:
        outputs = [self.task.build_output(part, image[0]) for part, image in zip(parts, images, strict=True)]
        return self.format.encode_page(index, parts, outputs)
