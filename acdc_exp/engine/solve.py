"""A method on a problem: its runs, and what they say together. Ground truth has no part in it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from acdc_exp.core.display import Progress, make_subprogress
from acdc_exp.core.errors import NotApplicable
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import dot, sum_per_image
from acdc_exp.engine.bootstrap import estimate_bootstrap_error
from acdc_exp.engine.result import Result
from acdc_exp.engine.run import Callback, run
from acdc_exp.operators.base import AmbiguousOperator
from acdc_exp.priors.base import Denoise
from acdc_exp.priors.wrappers import wrap_prior
from acdc_exp.solvers.base import Problem, Solver, State
from acdc_exp.solvers.phase_initialisation import align_twin_images, select_best_candidate

PATCH = 24  # in pixels of y
Streams = Callable[
    [int | str], BatchGenerator
]  # the random numbers of a run, by its number; or by a word for some other purpose


@dataclass(frozen=True)
class Method:
    solver: Solver
    prior: Denoise
    runs: int = 1
    uncertainty: bool = False
    is_sampling: bool = False  # whether the runs are posterior samples, which the result keeps as they are


def make_named_streams(names: Sequence[str], seed: int) -> Streams:
    return lambda run: BatchGenerator.for_images(names, seed, run if isinstance(run, str) else f"solver {run}")


def check_applies(solver: Solver, problem: Problem, task: str) -> None:
    """A solver refuses a problem when it is called, and does no work until its first state is asked for."""
    try:
        solver(problem, wrap_prior(lambda x, sigma: x), BatchGenerator([0]))
    except NotApplicable as error:
        raise NotApplicable(f"{error}, so it cannot solve task={task}") from error


def _choose(problem: Problem, prior: Denoise, noise: BatchGenerator, *, images: Tensor) -> Iterator[State]:
    yield State(select_best_candidate(problem, prior, noise, images), 1, {})


def _measure_worst_patch(squares: Tensor) -> float:
    counts = [max(side // PATCH, 1) for side in squares.shape[2:]]
    return float(F.adaptive_avg_pool2d(squares.mean(1), (counts[0], counts[1])).max().sqrt())


def _measure_residuals(squares: Tensor, known: Tensor | None, weights: Tensor | None) -> list[float]:
    counted = torch.ones_like(squares) if known is None else known.expand_as(squares)
    counted = counted if weights is None else counted * (weights > 0)
    return (dot(counted, squares) / sum_per_image(counted).clamp(min=1)).sqrt().flatten().tolist()


@torch.no_grad()
def solve(
    method: Method,
    problem: Problem,
    streams: Streams,
    progress: Progress = lambda done: None,
    callback: Callback | None = None,
) -> Result:
    """The callback sees the states of the first run."""
    count, operator = method.runs, problem.operator
    runs = [
        run(
            method.solver,
            problem,
            method.prior,
            streams(k),
            make_subprogress(progress, k / count, 1 / count),
            None if k else callback,
        )
        for k in range(count)
    ]
    images, costs, chosen = torch.stack([each.image for each in runs]).clamp_(-1, 1), [each.cost for each in runs], None
    samples = images if method.is_sampling else None
    if count > 1 and isinstance(operator, AmbiguousOperator):
        choice = run(partial(_choose, images=images), problem, method.prior, streams("choice"))
        costs, chosen = [*costs, choice.cost], choice.image
        images = align_twin_images(operator, images, choice.image)
    image = images.mean(0)

    def restore(other: Problem) -> Tensor:
        again = run(method.solver, other, method.prior, streams(f"bootstrap {len(costs)}"))
        costs.append(again.cost)
        return again.image.clamp(-1, 1)

    error = estimate_bootstrap_error(problem, image, restore, streams("bootstrap")) if method.uncertainty else None
    squares = (operator(image) - problem.y).square() * (1 if problem.weights is None else problem.weights)
    return Result(
        image=image,
        finite=list(map(all, zip(*(each.finite for each in runs), strict=True))),
        cost={key: sum(cost[key] for cost in costs) for key in costs[0]},
        history=runs[0].history,
        likelihood=problem.likelihood,
        operator=operator,
        residual=_measure_residuals(squares, operator.known, problem.weights),
        worst_residual=_measure_worst_patch(squares) if operator.measurement_is_image and squares.ndim == 4 else 0,
        runs=runs,
        spread=images.std(0) if count > 1 else None,
        error=error,
        chosen=chosen,
        samples=samples,
    )
