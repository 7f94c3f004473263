"""A task builds problems, from a ground truth or from a user's measurement. It never solves them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from acdc_exp.core.constraints import NonNegative, Positive
from acdc_exp.core.errors import UserError
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import Shape, get_shape
from acdc_exp.data.image_format import ChannelGroup
from acdc_exp.engine.measurement import Measurement
from acdc_exp.engine.result import Result
from acdc_exp.estimation.noise.white import estimate_white_noise_std
from acdc_exp.likelihoods import ColouredGaussian, Likelihood, PoissonGaussian, WhiteGaussian
from acdc_exp.operators import Identity, Operator
from acdc_exp.solvers.base import Problem

MAX_NOISE_STD = 2  # the whole range, from black to white


class Outcome(NamedTuple):
    """For scoring one image."""

    image: Tensor
    truth: Tensor
    true: Problem  # of its batch
    assumed: Problem


@dataclass(frozen=True, kw_only=True)
class Task:
    """The fields are the keys of its YAML file. A subclass needs only `operator`."""

    noise_std: NonNegative | Literal["auto"]
    photons: Positive | None = None
    correlation: Annotated[float, Field(ge=0, le=16)] = 0.0
    simulation_only: ClassVar[tuple[str, ...]] = ()  # keys that say nothing about a user's measurement
    max_noise_std: ClassVar[float] = MAX_NOISE_STD
    is_deconvolution: ClassVar[bool] = False  # then the pipeline validates the result, which amplifies model errors
    reads_images: ClassVar[bool] = False  # if not, a file's floats are taken as they are

    def __post_init__(self) -> None:
        if self.noise_std != "auto" and self.noise_std > self.max_noise_std:
            raise UserError(
                f"task.noise_std={self.noise_std:g} is on the scale [-1, 1]; "
                f"for levels of 255, set task.noise_255={self.noise_std:g}"
            )
        if self.noise_std == "auto" and self.correlation and not self.photons:
            raise UserError("task.correlation needs the level too; set task.noise_255, or leave both to be estimated")

    def operator(self, shape: Shape, noise: BatchGenerator, noise_std: float) -> Operator:
        """For images of this shape. Masks and kernels are drawn from `noise`."""
        raise NotImplementedError

    def get_configured_noise(self, min_std: float = 0) -> Likelihood | None:
        std = min_std if self.noise_std == "auto" else max(self.noise_std, min_std)
        if self.photons:
            return PoissonGaussian(std, self.correlation, photons=self.photons)
        if self.noise_std == "auto":
            return None
        return ColouredGaussian(std, self.correlation) if self.correlation else WhiteGaussian(std)

    def get_simulated_noise(self) -> Likelihood:
        if (likelihood := self.get_configured_noise()) is None:
            raise UserError("task.noise_std=auto is for mode=restore; give the level to simulate")
        return likelihood

    @torch.no_grad()
    def simulate(self, truth: Tensor, names: Sequence[str], seed: int) -> Problem:
        """y depends on the task, the seed and each image's name, and on nothing else."""
        draws, noise = (BatchGenerator.for_images(names, seed, purpose) for purpose in ("operator", "measurement"))
        likelihood = self.get_simulated_noise()
        operator = self.operator(get_shape(truth), draws, likelihood.level).to(truth.device)
        if operator.likelihood and not isinstance(likelihood, WhiteGaussian):
            raise UserError("this task has a noise of its own; leave out task.photons and task.correlation")
        likelihood = operator.likelihood or likelihood
        return Problem(likelihood.sample(operator(truth), noise), operator, likelihood, get_shape(truth))

    def from_scan(self, scan: np.ndarray, name: str, seed: int) -> Problem:
        """Simulated from a dataset's raw measurement, in place of its image."""
        raise UserError("this dataset holds k-space, which needs task=mri")

    def prepare_truth(self, pixels: Tensor) -> Tensor:
        return pixels

    def get_known_mask(self, height: int, width: int) -> Tensor | None:
        """The pixels of a user's y that were measured, if its settings say that not all were."""
        return None

    def get_scale_factor(self) -> int:
        return 1

    def real_operator(self, shape: Shape, noise_std: float) -> Operator:
        """For a user's y, or a window of it, of this shape."""
        return self.operator(shape, BatchGenerator([0]), noise_std)

    def get_likelihood(self, parts: Sequence[ChannelGroup]) -> Likelihood:
        """What the pages of a user's file share. Whole numbers are never free of noise."""
        return self.get_configured_noise(parts[0].rounding_std) or self.estimate_noise(parts)

    def estimate_noise(self, parts: Sequence[ChannelGroup]) -> Likelihood:
        return WhiteGaussian(estimate_white_noise_std([part.pixels for part in parts], [None] * len(parts)))

    def detects_defects(self) -> bool:
        """Whether the pipeline looks for outliers and banding in a user's y."""
        return False

    def build_measurement(self, part: ChannelGroup, likelihood: Likelihood) -> Measurement:
        if part.missing is not None and not self.reads_images:
            raise UserError("this task's measurement holds NaN, infinite or no-data values; replace them")
        weights = None if part.missing is None else ~part.missing[None]
        return Measurement(
            part.pixels[None], likelihood, lambda shape, _: self.real_operator(shape, likelihood.level), weights=weights
        )

    def postprocess(self, result: Result, part: ChannelGroup, measurement: Measurement) -> None:
        """Change the solver's result for a user's y, in place."""

    def build_output(self, part: ChannelGroup, pixels: Tensor) -> ChannelGroup:
        """What is saved for `part`: these pixels, with the transparent and missing ones that remain."""
        return replace(part, pixels=pixels)

    def get_max_batch_size(self) -> int | None:
        """Of images in one simulated problem."""
        return None

    def align_for_scoring(self, image: Tensor, truth: Tensor) -> Tensor:
        return image

    def get_signal_mask(self, truth: Tensor) -> Tensor:
        """The pixels on which an error map is judged."""
        return torch.ones_like(truth, dtype=torch.bool)

    def compute_task_scores(self, outcome: Outcome) -> dict[str, float]:
        return {}

    def build_dry_run_operator(self, shape: Shape) -> Operator:
        """An operator on which solvers make as many calls as on the real one, and which needs no files."""
        return Identity()


@dataclass(frozen=True, kw_only=True)
class OperatorTask(Task):
    """A YAML file whose `_target_` makes an operator."""

    make: Callable[..., Any]

    def operator(self, shape: Shape, noise: BatchGenerator, noise_std: float) -> Operator:
        return self.make(shape=shape, noise=noise, noise_std=noise_std)
