"""The Python API: the command line's methods and defaults, with no files written and nothing logged."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from acdc_exp.config import build
from acdc_exp.config.api_arguments import MethodArguments
from acdc_exp.config.compose import compose_groups, list_choices
from acdc_exp.config.options import RunOptions
from acdc_exp.config.settings import get_parameters, validate_settings
from acdc_exp.core.devices import choose_device, choose_precision
from acdc_exp.core.display import progress_bar
from acdc_exp.core.errors import UserError, translate_out_of_memory
from acdc_exp.core.tensors import Shape, get_shape, join_complex, split_complex
from acdc_exp.core.torch_state import use_default_torch_state
from acdc_exp.data.conversion import convert_to_array, has_alpha_channel
from acdc_exp.data.files import ARRAY_SUFFIXES, open_image_file
from acdc_exp.data.files.arrays import ChannelAxis, open_array, wrap_array
from acdc_exp.data.files.image_file import ImageFile
from acdc_exp.engine import solve as engine
from acdc_exp.engine.result import Result
from acdc_exp.engine.run import Callback
from acdc_exp.engine.tiled import make_seeded_streams
from acdc_exp.estimation.noise.estimate import estimate_noise
from acdc_exp.estimation.noise.selection import select_denoising_model
from acdc_exp.estimation.noise.white import estimate_white_noise_std
from acdc_exp.estimation.range_check import check_scale
from acdc_exp.likelihoods import Likelihood, StructuredGaussian, WhiteGaussian
from acdc_exp.operators import Identity, Operator
from acdc_exp.operators.adapters import FunctionOperator, LinearFunction, build_complex_operator, convert_to_operator
from acdc_exp.pipeline.defects import correct_batch
from acdc_exp.pipeline.restore import Restored, SolverContext, restore_pages
from acdc_exp.pipeline.scans import ScanRestorer
from acdc_exp.pipeline.volumes import build_restorer
from acdc_exp.priors.base import Denoise
from acdc_exp.solvers.base import Problem
from acdc_exp.tasks.base import MAX_NOISE_STD, Task
from acdc_exp.tasks.instrument import Instrument

ARRAY_OPTIONS = ("kernel", "mask", "maps", "angles", "flats", "darks")


def load_prior(
    name: str = "compact",
    path: str | Path | None = None,
    device: str | torch.device = "cpu",
    precision: str = "auto",
    compile: bool = False,
) -> Denoise:
    """A prior of conf/prior, as D(x, sigma) for images of any size. The last few are kept, so asking again is free."""
    settings = compose_groups(prior=name)["prior"] | ({} if path is None else {"path": str(path)})
    precision = validate_settings(RunOptions, {"precision": precision}, "")["precision"]
    device = torch.device(device)
    with use_default_torch_state():
        return build.load_prior(settings, device, choose_precision(precision, device), compile)


def _check_finite(result: Result) -> Result:
    if not all(result.finite):
        raise UserError(f"image {result.finite.index(False)} diverged; use smaller step sizes, or precision='fp32'")
    return result


def _resolve_likelihood(y: Tensor, operator: Operator, noise: float | Likelihood | None) -> Likelihood:
    if isinstance(noise, StructuredGaussian) and y.ndim != 4:
        raise UserError("coloured and photon noise need y as (B, C, H, W); reshape it")
    if isinstance(noise, Likelihood):
        return noise
    if noise is None and operator.likelihood is None:
        if y.ndim != 4:
            raise UserError("the noise can only be estimated from images; give noise_std")
        sampled = y != 0 if operator.is_complex and operator.known is None else operator.known  # zero-filled k-space
        known = [None] * len(y) if sampled is None else list(sampled.expand_as(y).all(1))
        if not operator.measurement_is_image or isinstance(operator, FunctionOperator | LinearFunction):
            return WhiteGaussian(estimate_white_noise_std(list(y), known))
        estimate = estimate_noise(list(y), known)
        is_denoising = isinstance(operator, Identity)
        return select_denoising_model(estimate.noise, list(y), known) if is_denoising else WhiteGaussian(estimate.error)
    usual = operator.likelihood or WhiteGaussian(0)
    std = usual.std if noise is None else validate_settings(Task, {"noise_std": noise}, "")["noise_std"]
    if std > max(MAX_NOISE_STD, 2 * float(y.abs().max())):
        raise UserError(f"noise_std={std:g} is on the scale [-1, 1]; for levels of 255, pass {std:g} / 127.5")
    return replace(usual, std=std)


@torch.no_grad()
def _build_problem(
    y: Tensor, thing: Any, noise_std: float | Likelihood | None, shape: Shape | None, dtype: torch.dtype
) -> Problem:
    """`dtype` is the real type in which a function or a physics is called."""
    if isinstance(y, Tensor) and y.is_complex():
        y = y.to(torch.complex64)
        if not isinstance(thing, Operator):
            thing, y = (
                build_complex_operator(thing, y, shape or get_shape(y), dtype),
                torch.view_as_real(y.resolve_conj()),
            )
        y, shape = split_complex(y) if y.is_complex() else y, None
    if not (isinstance(y, Tensor) and y.is_floating_point() and y.numel()):
        raise UserError("y must be a tensor of floating-point numbers, on the scale [-1, 1]")
    y = y.detach().to(torch.float32, copy=y.is_inference())
    operator = convert_to_operator(thing, y.nan_to_num(0, 0, 0), shape, dtype).to(y.device)
    zeros = y.new_zeros(shape or (y.shape if operator.shape is None else (len(y), *operator.shape[1:])))
    size = get_shape(zeros)
    if (measured := operator(zeros).shape) != y.shape:
        raise UserError(f"the operator maps {size} to {tuple(measured)}, but y is {tuple(y.shape)}; give shape")
    weights = None
    if y.ndim == 4 and operator.measurement_is_image and y.isfinite().flatten(1).any(1).all():
        is_fully_sampled = operator.known is None or bool(operator.known.all())
        is_detecting = (
            noise_std is None and is_fully_sampled and not isinstance(operator, FunctionOperator | LinearFunction)
        )
        y, weights = correct_batch(y, is_detecting)
    elif not y.isfinite().all():
        raise UserError("y must be finite, except for the missing pixels of an image; replace NaN and infinite values")
    likelihood = _resolve_likelihood(y, operator, noise_std)
    check_scale(y, operator, zeros, 0 if noise_std is None else likelihood.level)
    return Problem(y, operator, likelihood, size, weights=weights)


def solve(
    y: Tensor,
    operator: Operator | Callable[[Tensor], Tensor],
    noise_std: float | Likelihood | None = None,
    *,
    task: str | None = None,
    shape: Shape | None = None,
    callback: Callback | None = None,
    progress: bool = False,
    **method: Any,
) -> Result:
    """Restore images (B, C, H, W) in [-1, 1] from y = operator(x) + noise, on y's device.

    NaN in an image y marks a missing sample. A complex y gives a complex image, with both parts in [-1, 1].
    noise_std: on that scale; or one of `acdc_exp.likelihoods`. If left out, it is estimated, as are outliers.
    task: whose values the method takes; our operators know theirs.
    shape: of the result, where neither y nor the operator tells it.
    callback: gets the solver's `State` after each iteration. progress: whether to show a bar.
    method: as on the command line: prior, baseline, denoiser, schedule, preset, budget, runs, samples, uncertainty,
        seed, precision; `terms`, a list of extra costs; and `settings`, such as {"schedule.anneal": 32}.
        prior may be your own D(x, sigma), and baseline your own solver.
    """
    for key in method.keys() - get_parameters(MethodArguments).keys():
        raise UserError(f"{key} is not an argument; choose from {', '.join(get_parameters(MethodArguments))}")
    if task not in (None, "default", *list_choices("task")):
        raise UserError(f"task={task} does not exist; choose from {', '.join(list_choices('task'))}")
    is_double = isinstance(y, Tensor) and y.real.dtype == torch.get_default_dtype() == torch.float64
    with use_default_torch_state(), translate_out_of_memory():
        problem = _build_problem(y, operator, noise_std, shape, torch.float64 if is_double else torch.float32)
        keywords = MethodArguments(**method)
        job = keywords.job(keywords.config() | {"task": {"name": task or problem.operator.task}})
        built, streams = keywords.method(job, y.device), make_seeded_streams(job.options.seed, problem.shape[0])
        with progress_bar("restoring", 1, shown=progress) as bar:
            result = _check_finite(engine.solve(built, problem, streams, bar, callback))
    # deepinv's MRI keeps real and imaginary parts as channels, in y and in the result.
    is_complex = problem.operator.is_complex and (y.is_complex() or isinstance(operator, Operator))
    if is_complex:
        result.image = join_complex(result.image)
        result.samples = None if result.samples is None else torch.stack(list(map(join_complex, result.samples)))
    return result


def restore(
    y: Tensor,
    operator: Operator | Callable[[Tensor], Tensor],
    noise_std: float | Likelihood | None = None,
    **options: Any,
) -> Tensor:
    """`solve(...).image`."""
    return solve(y, operator, noise_std, **options).image


def restore_image(
    image: np.ndarray | Tensor | Image.Image | Sequence[Any] | str | Path,
    task: str,
    *,
    channel_axis: ChannelAxis = "auto",
    alpha: bool | None = None,
    device: str = "auto",
    callback: Callback | None = None,
    progress: bool = False,
    details: bool = False,
    **options: Any,
) -> Any:
    """Do what mode=restore does to an array (H×W or H×W×C) or a file, and return an array of the same type and units.

    image: may also be a tensor, a nested list or a PIL image; the result is a NumPy array.
    channel_axis: of an array, as in scikit-image: None for a greyscale image or stack. "auto" infers it from the shape.
    alpha: whether an array's last channel is alpha. By default only a nearly binary second or fourth channel is.
    options: the task's keys, such as factor=2, kernel=array_or_path or noise_std=0.05; and the method, as in `solve`.
    details: return the `Result` too, as the second of a pair; of a stack, a list of them.
    """
    validate_settings(wrap_array, {"channel_axis": channel_axis, "alpha": alpha}, "")
    for key in ARRAY_OPTIONS:
        if isinstance(options.get(key), Tensor | list | tuple):
            options[key] = convert_to_array(options[key], key)
    keywords = MethodArguments(**{key: options.pop(key) for key in get_parameters(MethodArguments) if key in options})
    config, torch_device = keywords.config(task), choose_device(str(device))
    job = keywords.job(config | {"mode": "restore", "task": config["task"] | options})
    built_task = build.build_task(job.groups["task"])
    for key in options.keys() & built_task.simulation_only:
        raise UserError(f"{key} only serves to simulate task={task}; leave it out")
    seed, results = job.options.seed, list[Result]()
    given = Path(image).expanduser() if isinstance(image, str | Path) else convert_to_array(image, "the image")
    is_array = isinstance(given, np.ndarray) or given.suffix.lower() in ARRAY_SUFFIXES
    if (channel_axis, alpha) != ("auto", None) and (isinstance(built_task, Instrument) or not is_array):
        raise UserError("channel_axis and alpha apply only to an image that is given as an array; leave them out")
    if isinstance(image, Image.Image) and isinstance(given, np.ndarray):
        channel_axis = -1 if given.ndim == 3 else None
        alpha = has_alpha_channel(image) if alpha is None else alpha

    def record(index: int, restored: Restored) -> None:
        for note in {note for result in restored.results for note in (result.doubt, result.remark)} - {None}:
            warnings.warn(str(note), stacklevel=4)
        results.extend(restored.results if details else [])

    with use_default_torch_state(), translate_out_of_memory(), progress_bar("restoring", 1, shown=progress) as bar:
        context = SolverContext(keywords.method(job, torch_device), seed, torch_device, callback)
        if isinstance(built_task, Instrument):
            slices = list(restore_pages(ScanRestorer(built_task, given, context), bar, record))
            restored = slices[0] if len(slices) == 1 else np.stack(slices)
        else:
            with _open_input(given, channel_axis, alpha) as stored:
                series, *others = stored.series
                if others:
                    raise UserError(f"{image} holds images of several shapes, which no one array can; use mode=restore")
                restored = series.array(list(restore_pages(build_restorer(built_task, series, context), bar, record)))
    return (restored, results[0] if len(results) == 1 else results) if details else restored


def _open_input(
    image: np.ndarray | Path, channel_axis: ChannelAxis, alpha: bool | None
) -> AbstractContextManager[ImageFile]:
    if isinstance(image, np.ndarray):
        return nullcontext(wrap_array(lambda: image, "the image", channel_axis, alpha))
    return open_array(image, channel_axis, alpha) if image.suffix.lower() in ARRAY_SUFFIXES else open_image_file(image)
