"""Tasks whose measurement is itself an image, and so can be tiled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from torch import Tensor

from acdc_exp.core.constraints import Fraction
from acdc_exp.core.push_pull import fill_push_pull
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import apply_box_filter
from acdc_exp.data.files.image_file import check_size
from acdc_exp.data.image_format import ChannelGroup
from acdc_exp.engine.measurement import Measurement
from acdc_exp.estimation.noise.estimate import estimate_noise
from acdc_exp.likelihoods import Likelihood, WhiteGaussian
from acdc_exp.likelihoods.impulse import add_impulse_noise
from acdc_exp.solvers.base import Problem
from acdc_exp.tasks.base import Task

PRIOR_OVERLAP = 32  # that a tile needs for the prior, in pixels of the result


@dataclass(frozen=True, kw_only=True)
class PictureTask(Task):
    impulse: Fraction | None = None  # of the pixels, which a simulation sets to black or white
    defects: bool | None = None  # false turns off the detection of outliers, banding and a wrong PSF
    reads_images: ClassVar[bool] = True
    # The exponent of the noise estimate's uncertainty factor: -1 keeps detail, and 1 keeps errors from growing.
    noise_bias: ClassVar[float] = -1

    def simulate(self, truth: Tensor, names: Sequence[str], seed: int) -> Problem:
        problem = super().simulate(truth, names, seed)
        if not self.impulse:
            return problem
        return replace(
            problem, y=add_impulse_noise(problem.y, self.impulse, BatchGenerator.for_images(names, seed, "impulse"))
        )

    def detects_defects(self) -> bool:
        return self.defects is not False

    def get_tile_overlap(self) -> int:
        """In pixels of y."""
        return PRIOR_OVERLAP

    def get_valid_mask(self, part: ChannelGroup) -> Tensor | None:
        """The pixels (H, W) whose colours are defined, if not all."""
        return None if part.alpha is None or part.alpha.all() else part.alpha > 0

    def get_noise_mask(self, part: ChannelGroup) -> Tensor | None:
        """Scattered missing samples are interpolated, and hardly change the noise; solid regions do."""
        valid = self.get_valid_mask(part)
        if part.missing is None:
            return valid
        is_measured = apply_box_filter(part.missing.any(0).float()[None, None], 1)[0, 0] < 0.99
        return is_measured if valid is None else valid & is_measured

    def estimate_noise(self, parts: Sequence[ChannelGroup]) -> Likelihood:
        estimate = estimate_noise([part.pixels for part in parts], list(map(self.get_noise_mask, parts)))
        return WhiteGaussian(max(estimate.error * estimate.uncertainty_factor**self.noise_bias, parts[0].rounding_std))

    def fill_invalid(self, part: ChannelGroup) -> Tensor:
        """(1, C, H, W), with undefined colours continuing the defined ones."""
        valid = self.get_valid_mask(part)
        return part.pixels[None] if valid is None else fill_push_pull(part.pixels[None], valid.float()[None, None])

    def build_measurement(self, part: ChannelGroup, likelihood: Likelihood) -> Measurement:
        factor = self.get_scale_factor()
        check_size("the result", *(size * factor for size in part.pixels.shape[1:]))
        measurement = super().build_measurement(part, likelihood)
        return replace(measurement, y=self.fill_invalid(part), overlap=self.get_tile_overlap(), factor=factor)
