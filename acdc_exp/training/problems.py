"""Random inverse problems for unrolled training, which together span the operators that users supply."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.ndimage
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from torch import Tensor

from acdc_exp import operators
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import Shape, apply_gaussian_filter, get_shape, rms
from acdc_exp.data.jpeg import compress_jpeg
from acdc_exp.likelihoods import WhiteGaussian
from acdc_exp.operators import Operator
from acdc_exp.operators.circular import CircularConvolution
from acdc_exp.operators.mri import BLACK, MRI, sample_kspace_lines, simulate_coil_maps
from acdc_exp.operators.psf import sample_motion_kernel
from acdc_exp.solvers.base import Problem

Rng = np.random.Generator
ROUNDING_STD = 2 / 255 / 12**0.5
MISMATCHED_FILTERS = [Image.Resampling[name] for name in ("NEAREST", "BOX", "BILINEAR", "LANCZOS")]


def sample_log_uniform(rng: Rng, low: float, high: float) -> float:
    return low * (high / low) ** rng.uniform()


def _sample_motion_psfs(shape: Shape, rng: Rng) -> Tensor:
    size = 2 * round(sample_log_uniform(rng, 4, min(30, 0.3 * shape[2] + 4))) + 1
    kernels = np.stack([sample_motion_kernel(size, rng.uniform(0.2, 1), rng) for _ in range(shape[0])])
    # The camera's speed varies along the trajectory, and the lens adds its own blur.
    log_exposure = rng.normal(0, size * rng.uniform(0, 0.4), kernels.shape)
    kernels *= np.exp(scipy.ndimage.gaussian_filter(log_exposure, (0, size / 8, size / 8)))
    kernels = scipy.ndimage.gaussian_filter(kernels, (0, *2 * [rng.uniform(0, 0.7)]))
    return torch.from_numpy(kernels / kernels.sum((1, 2), keepdims=True))


def _sample_motion_blur(shape: Shape, rng: Rng) -> operators.LinearOperator:
    convolution = operators.Convolution if rng.uniform() < 0.2 else CircularConvolution
    return convolution(shape, _sample_motion_psfs(shape, rng))


def _sample_saturated_blur(shape: Shape, rng: Rng) -> Operator:
    return operators.SaturatedBlur(_sample_motion_blur(shape, rng), rng.uniform(1.2, 2.5))


def _sample_defocus_blur(shape: Shape, rng: Rng) -> Operator:
    """An isotropic or anisotropic Gaussian, a disk or a box."""
    std = sample_log_uniform(rng, 0.6, min(4, 0.06 * shape[2]))
    if rng.uniform() < 0.55:
        return operators.GaussianBlur(shape, round(std, 1), 61)
    rows, columns = np.indices((25, 25)) - 12.0
    rotated = (rows + 1j * columns) * np.exp(1j * rng.uniform(0, np.pi))
    kernel = (
        np.exp(-((rotated.real / std) ** 2 + (rotated.imag / (std * rng.uniform(0.4, 1))) ** 2) / 2),
        (2 * std + 0.5 - np.abs(rotated)).clip(0, 1),
        (1.7 * std + 0.5 - np.maximum(np.abs(rows), np.abs(columns))).clip(0, 1),
    )[rng.integers(3)]
    return CircularConvolution(shape, torch.from_numpy(kernel / kernel.sum()))


def _sample_downsampling(shape: Shape, rng: Rng) -> Operator:
    return operators.Downsampling(shape, int(rng.choice([2, 3, 4, 6], p=[0.6, 0.12, 0.25, 0.03])))


def _sample_random_mask(shape: Shape, rng: Rng) -> Operator:
    planes = 1 if rng.uniform() < 0.85 else shape[1]
    is_known = rng.uniform(size=(shape[0], planes, *shape[2:])) > rng.uniform(0.2, 0.9)
    return operators.Inpainting(torch.from_numpy(is_known))


def _sample_bayer_mask(shape: Shape, rng: Rng) -> Operator:
    rows, columns = np.indices(shape[2:]) + rng.integers(2, size=(2, 1, 1))
    return operators.Inpainting(torch.from_numpy(rows % 2 + columns % 2 == np.arange(3)[:, None, None])[-shape[1] :])


def _sample_hole_mask(shape: Shape, rng: Rng) -> Operator:
    """Boxes, or scratches."""
    masks, size, has_boxes = [], shape[2], rng.uniform() < 0.6
    for _ in range(shape[0]):
        draw = ImageDraw.Draw(mask := Image.new("L", shape[:1:-1], 1))
        if has_boxes:
            box_size = size * rng.uniform(0.15, 0.55)
            corner = rng.uniform(0, size - box_size, 2)
            draw.rectangle([*corner, *corner + box_size], 0)
        else:
            draw.line(rng.uniform(0, size, 2 * rng.integers(2, 7)).tolist(), 0, round(sample_log_uniform(rng, 1, 9)))
        masks.append(np.array(mask))
    return operators.Inpainting(torch.from_numpy(np.stack(masks))[:, None])


def _sample_attenuation(shape: Shape, rng: Rng) -> Operator:
    gains = torch.from_numpy(1 - rng.uniform() * rng.uniform(size=(shape[0], 1, 3, 3)))
    return operators.Inpainting(F.interpolate(gains, shape[2:], mode="bilinear"))


def _sample_fourier_mask(shape: Shape, rng: Rng) -> Operator:
    frequencies = np.fft.rfftfreq(shape[3])
    is_sampled = (frequencies < rng.uniform(0.03, 0.09)) | (rng.uniform(size=len(frequencies)) < rng.uniform(0.1, 0.5))
    kernel = np.roll(np.fft.irfft(is_sampled, shape[3]), (shape[3] - 1) // 2)
    return CircularConvolution(shape, torch.from_numpy(kernel[None] if rng.uniform() < 0.5 else kernel[:, None]))


def _sample_multicoil_mri(shape: Shape, rng: Rng) -> Operator:
    """Neighbouring coils are mixed, so that the conditioning is worse than with evenly spread ones."""
    maps = simulate_coil_maps(count := int(rng.choice([1, 4, 4, 6, 8])), *shape[2:])
    shift, crosstalk = rng.integers(shape[2], size=2).tolist(), rng.uniform(0, 0.6) * (count > 1)
    maps = maps.roll(shift, (1, 2)) + crosstalk * maps.roll(1, 0)
    pattern = rng.choice(["regular", "regular", "random", "variable"])
    rate = rng.integers(2, 5) if count == 1 else rng.integers(3, 7)
    lines = sample_kspace_lines(shape[3], float(rate), round(shape[3] * rng.uniform(0.06, 0.16)), pattern, rng)
    operator = MRI(maps / maps.abs().norm(dim=0).clamp(min=1e-6), lines)
    operator.is_nearly_real = True
    return operator


def _convert_to_complex_object(images: Tensor, rng: Rng) -> Tensor:
    """Complex objects (B, 2, H, W) on a dark background, whose phase detail follows the images' colours."""
    coordinates = torch.linspace(-1, 1, images.shape[2])
    inside = 20 * (rng.uniform(0.8, 1.6) - torch.hypot(coordinates[:, None], rng.uniform(1, 1.3) * coordinates))
    magnitude = rng.uniform(0.25, 0.8) * (images.mean(1, True) + 1) * inside.sigmoid()
    tint = images[:, :1] - images[:, -1:] + rng.normal(0, 0.3) * images.mean(1, True)
    detail = tint - apply_gaussian_filter(tint, 5)
    phase = sample_log_uniform(rng, 0.04, 0.35) * detail / (rms(detail) + 1e-3)  # in radians
    return torch.cat([BLACK + magnitude * phase.cos(), magnitude * phase.sin()], 1)


def _sample_tomography(shape: Shape, rng: Rng) -> Operator:
    angles, bins = rng.choice([0.15, 0.39, 0.39]), rng.choice([0.78, 1.42])
    return operators.Tomography(shape, math.ceil(angles * shape[2]), math.ceil(bins * shape[2]))


def _sample_quantised_sensing(shape: Shape, rng: Rng) -> Operator:
    generator = BatchGenerator(rng.integers(2**31, size=shape[0]).tolist())
    compression, bits = int(rng.choice([4, 8, 8])), int(rng.choice([3, 3, 4]))
    return operators.QuantizedProjections(shape, generator, sample_log_uniform(rng, 0.01, 0.2), compression, bits)


class ProblemDistribution(NamedTuple):
    sample_operator: Callable[[Shape, Rng], Operator]
    weight: float  # its relative frequency
    step_count: int  # the solver's default for such problems
    noiseless_probability: float = 0.1
    grey_probability: float = 0.2
    mismatch_probability: float = 0.0  # that the true operator or noise differs from what the solver assumes
    median_noise_std: float = 0.04
    make_ground_truth: Callable[[Tensor, Rng], Tensor] = lambda images, rng: images


PROBLEM_DISTRIBUTIONS = {
    "motion_blur": ProblemDistribution(_sample_motion_blur, 24, 6, 0.05, mismatch_probability=0.2),
    "defocus_blur": ProblemDistribution(_sample_defocus_blur, 15, 4, mismatch_probability=0.2),
    "downsampling": ProblemDistribution(_sample_downsampling, 28, 6, 0.55, 0.1, mismatch_probability=0.3),
    "random_mask": ProblemDistribution(_sample_random_mask, 8, 8, 0.2),
    "bayer_mask": ProblemDistribution(_sample_bayer_mask, 4, 12, 0.3, 0.05),
    "hole_mask": ProblemDistribution(_sample_hole_mask, 6, 12, 0.2),
    "attenuation": ProblemDistribution(_sample_attenuation, 1, 12, 0),
    "fourier_mask": ProblemDistribution(_sample_fourier_mask, 1, 12, 0.1, 0.9),
    "multicoil_mri": ProblemDistribution(_sample_multicoil_mri, 10, 8, 0, 0, 0, 0.016, _convert_to_complex_object),
    "tomography": ProblemDistribution(_sample_tomography, 4, 8, 0.15, 0.7, mismatch_probability=0.15),
    "clipping": ProblemDistribution(lambda shape, rng: operators.HighDynamicRange(), 2, 12),
    "quantised_sensing": ProblemDistribution(_sample_quantised_sensing, 1, 12),
    "saturated_blur": ProblemDistribution(_sample_saturated_blur, 1, 12),
}


def _convolve_3x3(x: Tensor, taps: np.ndarray) -> Tensor:
    planes = F.pad(x.flatten(0, 1)[:, None], (1, 1, 1, 1), "replicate")
    return F.conv2d(planes, x.new_tensor(taps)[None, None]).view_as(x)


def _downsample_with_other_filter(ground_truth: Tensor, size: tuple[int, int], rng: Rng) -> Tensor:
    """With a filter other than bicubic. A flip makes `nearest` take the other pixel of each pair."""
    resampling, flipped_axes = rng.choice(MISMATCHED_FILTERS), [2, 3] * int(rng.integers(2))
    planes = ground_truth.flip(flipped_axes).flatten(0, 1).numpy()
    resized = np.stack([np.array(Image.fromarray(plane).resize(size[::-1], resampling)) for plane in planes])
    return torch.from_numpy(resized).unflatten(0, ground_truth.shape[:2]).flip(flipped_axes)


def _add_model_mismatch(problem: Problem, ground_truth: Tensor, rng: Rng) -> Problem:
    """Perturb the operator, correlate the noise or compress; the solver assumes white noise of roughly that std."""
    operator, clean = problem.operator, problem.operator(ground_truth)
    taps = rng.normal(0, sample_log_uniform(rng, 0.003, 0.05), (3, 3))
    correlation = rng.uniform(0, 0.4) * rng.integers(2)
    noise_filter = np.outer([correlation, 1, correlation], [correlation, 1, correlation])
    noise = _convolve_3x3(problem.y - clean, noise_filter / noise_filter.sum())
    error = operator(ground_truth + _convolve_3x3(ground_truth, taps - taps.mean())) - clean
    mismatch_std, height = 1.5 * float(error.std()), ground_truth.shape[2]
    if isinstance(operator, operators.Downsampling) and height % operator.factor == 0 and rng.uniform() < 0.7:
        error = _downsample_with_other_filter(ground_truth, (clean.shape[2], clean.shape[3]), rng) - clean
        mismatch_std = rng.uniform(0.012, 0.03)
    y = clean + error + noise
    if operator.measurement_is_image and rng.uniform() < 0.3:
        quality = int(rng.integers(50, 96))
        y, before = torch.stack([compress_jpeg(image, quality, 2) for image in y]), y
        mismatch_std = math.hypot(mismatch_std, 1.2 * float((y - before).std()))
    noise_std = math.hypot(problem.noise_std, mismatch_std) * math.exp(rng.normal(0, 0.15))
    return replace(problem, y=y, likelihood=WhiteGaussian(noise_std))


@torch.no_grad()
def sample_problem(distribution: ProblemDistribution, ground_truth: Tensor, rng: Rng) -> Problem:
    """Simulate measurements of `ground_truth` (B, C, H, W) in [-1, 1]. The images share one noise std."""
    operator = distribution.sample_operator(get_shape(ground_truth), rng)
    noise_std = np.exp(rng.normal(math.log(distribution.median_noise_std), 0.95)).clip(0.004, 0.5)
    likelihood = operator.likelihood or WhiteGaussian(
        ROUNDING_STD if rng.uniform() < distribution.noiseless_probability else float(noise_std)
    )
    y = likelihood.sample(operator(ground_truth), BatchGenerator(rng.integers(2**31, size=len(ground_truth)).tolist()))
    problem = Problem(y, operator, likelihood, get_shape(ground_truth))
    has_mismatch = rng.uniform() < distribution.mismatch_probability
    return _add_model_mismatch(problem, ground_truth, rng) if has_mismatch else problem
