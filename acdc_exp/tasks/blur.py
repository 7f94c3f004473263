"""Blur. A simulation mirrors the image at its borders; in a user's image, light comes from outside the frame."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from acdc_exp import operators
from acdc_exp.core.constraints import Fraction, Positive, PositiveInt
from acdc_exp.core.errors import UserError
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import Shape
from acdc_exp.data.masks_and_kernels import MAX_KERNEL_SIDE, Pattern, Pick, read_kernel
from acdc_exp.estimation.psf.defocus import estimate_defocus_psf
from acdc_exp.estimation.psf.search import estimate_motion_psf
from acdc_exp.estimation.psf.spectral_likelihood import make_gaussian_psf
from acdc_exp.operators import (
    Convolution,
    LinearOperator,
    Operator,
)
from acdc_exp.operators.circular import CircularConvolution
from acdc_exp.operators.psf import sample_motion_kernel
from acdc_exp.operators.unframed import UnframedConvolution, UnframedGaussianBlur
from acdc_exp.priors.wrappers import WrappedPrior
from acdc_exp.solvers.base import Problem
from acdc_exp.tasks.base import Task
from acdc_exp.tasks.deblurring import Blur
from acdc_exp.tasks.picture import PRIOR_OVERLAP

MAX_STD = 64
GAUSSIANS_GAIN = 0.99  # as in Pritchard and Parhi, whose theory needs a norm below 1


@dataclass(frozen=True, kw_only=True)
class GaussianBlur(Blur):
    std: Positive | None
    kernel_size: PositiveInt
    simulation_only = ("kernel_size", "blind")

    def has_psf(self) -> bool:
        return self.kernel is not None or self.std is not None

    def estimate_kernel(self, y: Tensor, noise_std: float, prior: WrappedPrior) -> Tensor | None:
        return estimate_defocus_psf(y, noise_std)

    def get_given_kernel(self) -> Tensor:
        return make_gaussian_psf(self.std) if self.kernel is None and self.std else self.psf

    def get_true_kernel(self, problem: Problem) -> Tensor:
        return self.get_given_kernel()

    def operator(self, shape: Shape, noise: BatchGenerator, noise_std: float) -> Operator:
        if self.kernel is not None:
            return Convolution(shape, self.psf)
        if self.std is None:
            raise UserError("task.std=null is for mode=restore; give the width to simulate")
        return operators.GaussianBlur(shape, self.std, self.kernel_size)

    def get_tile_overlap(self) -> int:
        if self.kernel is not None or self.std is None:
            return super().get_tile_overlap()
        if self.std > MAX_STD:
            raise UserError(f"task.std={self.std:g} is over the limit of {MAX_STD} pixels; shrink the image first")
        return PRIOR_OVERLAP + int(4 * self.std)

    def real_operator(self, shape: Shape, noise_std: float) -> Operator:
        if self.kernel is not None or self.std is None:
            return super().real_operator(shape, noise_std)
        return UnframedGaussianBlur(shape, self.std)


@dataclass(frozen=True, kw_only=True)
class CircularBlur(Task):
    std: Positive
    kernel_size: PositiveInt
    gain: Positive | None
    kernel: Pattern | None = None
    pick: Pick = None

    def operator(self, shape: Shape, noise: BatchGenerator, noise_std: float) -> Operator:
        if self.kernel is not None:
            return CircularConvolution(shape, (self.gain or 1) * read_kernel(self.kernel, self.pick))
        return operators.CircularBlur(shape, self.std, self.kernel_size, self.gain or GAUSSIANS_GAIN)


@dataclass(frozen=True, kw_only=True)
class MotionBlur(Blur):
    """A random motion kernel for each image, unless `kernel` gives one for all."""

    kernel_size: Annotated[int, Field(ge=1, le=MAX_KERNEL_SIDE)]
    intensity: Fraction
    simulation_only = ("kernel_size", "intensity", "blind")

    def estimate_kernel(self, y: Tensor, noise_std: float, prior: WrappedPrior) -> Tensor | None:
        return estimate_motion_psf(y, noise_std, prior)

    def apply_sensor_response(self, blur: LinearOperator) -> Operator:
        return blur

    def operator(self, shape: Shape, noise: BatchGenerator, noise_std: float) -> Operator:
        if self.kernel is not None:
            return self.apply_sensor_response(Convolution(shape, self.psf))
        kernels = np.stack([sample_motion_kernel(self.kernel_size, self.intensity, rng) for rng in noise.rngs])
        return self.apply_sensor_response(Convolution(shape, torch.from_numpy(kernels)))

    def real_operator(self, shape: Shape, noise_std: float) -> Operator:
        return self.apply_sensor_response(UnframedConvolution(shape, self.psf))


@dataclass(frozen=True, kw_only=True)
class SaturatedBlur(MotionBlur):
    gain: Positive
    is_linear = False

    def real_operator(self, shape: Shape, noise_std: float) -> Operator:
        if self.kernel is None:
            raise UserError("task=saturated_blur needs task.kernel; task=motion_blur estimates one")
        return super().real_operator(shape, noise_std)

    def apply_sensor_response(self, blur: LinearOperator) -> Operator:
        return operators.SaturatedBlur(blur, self.gain)


@dataclass(frozen=True, kw_only=True)
class NonlinearBlur(Task):
    path: Path | None

    def operator(self, shape: Shape, noise: BatchGenerator, noise_std: float) -> Operator:
        return operators.NonlinearBlur(shape, self.path)
