"""The batch of one training step: clean crops, camera noise, JPEG and an inverse problem. Made on the CPU."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from acdc_exp.core.constraints import Fraction, Positive, PositiveInt
from acdc_exp.data.jpeg import compress_jpeg
from acdc_exp.likelihoods import JpegNoise
from acdc_exp.solvers.base import Problem
from acdc_exp.training.datasets import Sampler
from acdc_exp.training.problems import PROBLEM_DISTRIBUTIONS, Rng, sample_log_uniform, sample_problem
from acdc_exp.training.real_noise import sample_noisy_example

ALTERNATIVE_STEP_COUNTS = (2, 3, 4, 6, 8, 12, 16)  # so that the schedule network learns other budgets too
DISTRIBUTIONS = list(PROBLEM_DISTRIBUTIONS.values())
PROBABILITIES = np.array([item.weight for item in DISTRIBUTIONS]) / sum(item.weight for item in DISTRIBUTIONS)
MEAN_STEP_COUNT = float(PROBABILITIES @ [item.step_count for item in DISTRIBUTIONS])
VALIDATION_PROBLEM_COUNT = 24


@dataclass(frozen=True, kw_only=True)
class Objectives:
    """`through_solver`, `real_noise` and `jpeg` are fractions of `batch`. White noise gets the remainder."""

    batch: PositiveInt  # network calls in a step, each on one crop
    through_solver: Fraction | None = None
    real_noise: Fraction | None = None
    jpeg: Fraction | None = None
    grey: Fraction = 0.0  # the fraction of grey crops in a colour network's white noise and JPEG
    sigma_spread: Positive = 1.1  # the std of log σ in white noise
    other_budgets: Fraction = 0.15  # the probability that a problem gets one of `ALTERNATIVE_STEP_COUNTS`
    log_loss: bool = False  # weight errors as PSNR does
    distil: Fraction = 0.0  # the teacher's weight in the target of white noise

    @property
    def weights(self) -> dict[str, float]:
        """By the fields of `TrainingBatch`."""
        weights = {"real_noise": self.real_noise or 0, "jpeg": self.jpeg or 0, "problem": self.through_solver or 0}
        return weights | {"clean": max(round(1 - sum(weights.values()), 6), 0)}

    @property
    def crop_counts(self) -> dict[str, int]:
        """A problem has the same number of images whatever its number of steps, so that a GPU sees few shapes."""
        calls = self.weights | {"problem": self.weights["problem"] / MEAN_STEP_COUNT}
        return {name: max(round(weight * self.batch), 1) for name, weight in calls.items() if weight}


class RealNoiseBatch(NamedTuple):
    clean: Tensor
    noisy: Tensor
    spectrum: Tensor
    gain: Tensor


class JpegBatch(NamedTuple):
    clean: Tensor
    compressed: Tensor
    sigma: Tensor


class TrainingProblem(NamedTuple):
    problem: Problem
    ground_truth: Tensor
    step_count: int


class TrainingBatch(NamedTuple):
    clean: Tensor | None = None
    real_noise: RealNoiseBatch | None = None
    jpeg: JpegBatch | None = None
    problem: TrainingProblem | None = None


def _sample_real_noise(clean: Tensor, rng: Rng) -> RealNoiseBatch:
    clean = clean.mean(1, True) if rng.uniform() < 0.4 else clean
    examples = (sample_noisy_example(image[None], rng) for image in clean)
    return RealNoiseBatch(*map(torch.cat, zip(*examples, strict=True)))


def _compress_randomly(image: Tensor, rng: Rng) -> tuple[Tensor, float]:
    """Sometimes on a shifted block grid, as after cropping, and sometimes twice. The σ is that of the last time."""
    for _ in range(1 + (rng.uniform() < 0.15)):
        top, left = (rng.integers(min(16, *image.shape[1:]), size=2) * (rng.uniform() < 0.35)).tolist()
        quality = round(sample_log_uniform(rng, 5, 45) if rng.uniform() < 0.65 else rng.uniform(45, 96))
        padded = F.pad(image, (left, 0, top, 0), mode="reflect")
        image = compress_jpeg(padded, quality, int(rng.choice([0, 1, 2, 2, 2, 2])))[:, top:, left:]
    return image, JpegNoise.from_quality(quality).std * math.exp(rng.normal(0, 0.03))


def _sample_jpeg(clean: Tensor, grey_probability: float, rng: Rng) -> JpegBatch:
    clean = clean.mean(1, True) if rng.uniform() < grey_probability / 2 else clean
    images, sigmas = zip(*(_compress_randomly(image, rng) for image in clean), strict=True)
    return JpegBatch(clean, torch.stack(images), torch.tensor(sigmas).view(-1, 1, 1, 1))


def _sample_problem(index: int, step_count: int | None, images: Tensor, rng: Rng) -> TrainingProblem:
    distribution = DISTRIBUTIONS[index]
    images = images.mean(1, True) if rng.uniform() < distribution.grey_probability else images
    ground_truth = distribution.make_ground_truth(images, rng)
    problem = sample_problem(distribution, ground_truth, rng)
    return TrainingProblem(problem, ground_truth, step_count or distribution.step_count)


def iterate_batches(objectives: Objectives, crops: Sampler, grainless: Sampler, seed: int) -> Iterator[TrainingBatch]:
    """Camera noise is added to `grainless` crops: grain in the target would train the network to leave noise."""
    rng, counts = np.random.default_rng(seed), objectives.crop_counts

    def sample_any_problem(count: int) -> TrainingProblem:
        index = rng.choice(len(DISTRIBUTIONS), p=PROBABILITIES)
        step_count = int(rng.choice(ALTERNATIVE_STEP_COUNTS)) if rng.uniform() < objectives.other_budgets else None
        return _sample_problem(index, step_count, crops(count), rng)

    samplers: dict[str, Callable[[int], Any]] = {
        "clean": crops,
        "real_noise": lambda count: _sample_real_noise(grainless(count), rng),
        "jpeg": lambda count: _sample_jpeg(crops(count), objectives.grey, rng),
        "problem": sample_any_problem,
    }
    while True:
        yield TrainingBatch(**{name: sample(counts[name]) for name, sample in samplers.items() if name in counts})


def iterate_validation_problems(images: Sequence[Tensor]) -> Iterator[TrainingProblem]:
    """A fixed set of problems from every distribution, on `images` of shape (1, C, H, W) in turn."""
    rng, counts = np.random.default_rng(0), np.ceil(VALIDATION_PROBLEM_COUNT * PROBABILITIES).astype(int)
    for index, image in zip(np.arange(len(DISTRIBUTIONS)).repeat(counts), cycle(images)):
        yield _sample_problem(int(index), None, image, rng)
