"""What all deblurring shares: a PSF that is given, estimated from an image, or hidden from a method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import ClassVar

import torch
from torch import Tensor

from acdc_exp.core.registration import align_image
from acdc_exp.core.tensors import Shape
from acdc_exp.data.image_format import ChannelGroup
from acdc_exp.data.intensity_range import BULK_PERCENTILE, MIN_EXCESS_RATIO
from acdc_exp.data.masks_and_kernels import Pattern, Pick, read_kernel
from acdc_exp.data.volume_psf import VolumePsf, read_volume_psf
from acdc_exp.estimation.image_statistics import crop_validation_patch, measure_gradient_rms
from acdc_exp.estimation.letterbox import find_content_box
from acdc_exp.estimation.psf.l0_deconvolution import compute_kernel_similarity
from acdc_exp.likelihoods import Likelihood, WhiteGaussian
from acdc_exp.operators import Operator
from acdc_exp.operators.unframed import UnframedConvolution
from acdc_exp.priors.wrappers import WrappedPrior
from acdc_exp.solvers.base import Problem
from acdc_exp.tasks.base import Outcome
from acdc_exp.tasks.picture import PRIOR_OVERLAP, PictureTask

ALIGNED_BORDER = 15
KERNEL_ERROR = 0.2  # what a measured kernel typically gets wrong, as a fraction of the image's gradients


def _crop_background(image: Tensor) -> Tensor:
    """Sparse sources far above the range are deconvolved separately, so they must not set the noise level."""
    patch = crop_validation_patch(image)
    return patch.clamp(-1, float(patch.quantile(BULK_PERCENTILE / 100)) if patch.max() > MIN_EXCESS_RATIO else 1)


@dataclass(frozen=True, kw_only=True)
class Blur(PictureTask):
    """By the `kernel`, if one is given. Otherwise the pipeline estimates the blur of a user's image."""

    kernel: Pattern | None = None
    pick: Pick = None
    blind: bool = False  # whether a simulation hides the kernel from the method
    is_linear: ClassVar[bool] = True
    is_deconvolution = True
    noise_bias = 0.7  # an underestimate would be amplified

    @cached_property
    def psf(self) -> Tensor:
        return torch.ones(1, 1) if self.kernel is None else read_kernel(self.kernel, self.pick)

    @cached_property
    def volume_psf(self) -> VolumePsf | None:
        return read_volume_psf(self.kernel, self.pick) if self.is_linear else None

    def has_psf(self) -> bool:
        return self.kernel is not None

    def estimate_kernel(self, y: Tensor, noise_std: float, prior: WrappedPrior) -> Tensor | None:
        """From y (1, C, H, W); None if no blur explains it better than none."""
        raise NotImplementedError

    def get_given_kernel(self) -> Tensor:
        return self.psf

    def get_true_kernel(self, problem: Problem) -> Tensor:
        return problem.operator.export_parameters(0)["kernel"]

    def get_tile_overlap(self) -> int:
        return PRIOR_OVERLAP + max(self.psf.shape) // 2

    def real_operator(self, shape: Shape, noise_std: float) -> Operator:
        return UnframedConvolution(shape, self.psf)

    def estimate_model_error(self, y: Tensor, noise_std: float) -> float:
        """The RMS error of A(x) that comes from an inexact PSF."""
        return KERNEL_ERROR * measure_gradient_rms(y, noise_std)

    def estimate_noise(self, parts: Sequence[ChannelGroup]) -> Likelihood:
        parts = [part.crop(*find_content_box(part.pixels)) for part in parts]
        std = super().estimate_noise(parts).level
        errors = [self.estimate_model_error(_crop_background(self.fill_invalid(part)), std) for part in parts]
        return WhiteGaussian(math.hypot(std, fmean(errors)))

    def get_max_batch_size(self) -> int | None:
        return 1 if self.blind else None

    def align_for_scoring(self, image: Tensor, truth: Tensor) -> Tensor:
        return align_image(image, truth, ALIGNED_BORDER) if self.blind else image

    def compute_task_scores(self, outcome: Outcome) -> dict[str, float]:
        if not self.blind:
            return {}
        estimated = outcome.assumed.operator.export_parameters(0)["kernel"]
        return {"kernel_similarity": compute_kernel_similarity(estimated, self.get_true_kernel(outcome.true))}
