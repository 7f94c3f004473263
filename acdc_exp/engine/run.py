"""One timed, counted run of a solver."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor

from acdc_exp.core.devices import synchronize
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import BatchScalar
from acdc_exp.priors.base import Denoise
from acdc_exp.priors.condition import WHITE_NOISE, Condition
from acdc_exp.priors.graphs import EAGER_CALL_COUNT
from acdc_exp.priors.wrappers import CountingPrior, wrap_prior
from acdc_exp.solvers.base import DIVERGENCE_THRESHOLD, Problem, Solver, State

WARM_UP_CALL_COUNT = EAGER_CALL_COUNT + 2  # a tile grid has another shape at the first call
History = dict[str, list[float]]
Callback = Callable[[State], object]


class Run(NamedTuple):
    image: Tensor  # as the solver left it
    finite: list[bool]
    cost: dict[str, float]  # of one image
    history: list[History]
    is_fitted: bool


def _build_histories(traces: Mapping[str, list[Any]], count: int) -> list[History]:
    def rows(values: list[Any]) -> list[list[float]]:
        if not any(map(torch.is_tensor, values)):
            return [values] * count
        return torch.stack([torch.as_tensor(value).cpu().flatten().expand(count) for value in values], 1).tolist()

    columns = {key: rows(values) for key, values in traces.items()}
    return [
        {key: [float(f"{value:.7g}") for value in column[index]] for key, column in columns.items()}
        for index in range(count)
    ]


@torch.no_grad()
def run(
    solver: Solver,
    problem: Problem,
    prior: Denoise,
    noise: BatchGenerator,
    progress: Callable[[float], None] = lambda done: None,
    callback: Callback | None = None,
) -> Run:
    """The callback sees each state, off the clock."""
    device, count = problem.y.device, problem.shape[0]
    counter = wrap_prior(prior, problem.operator)
    traces: dict[str, list[Any]] = defaultdict(list)
    synchronize(device)
    seconds = -time.perf_counter()
    for state in solver(problem, counter, noise):
        for key, value in state.trace.items():
            traces[key].append(value)
        progress(state.done)
        if callback is not None:
            synchronize(device)
            seconds += time.perf_counter()
            callback(state)
            seconds -= time.perf_counter()
    synchronize(device)
    seconds += time.perf_counter()
    finite = (state.estimate.abs() < DIVERGENCE_THRESHOLD).flatten(1).all(1).tolist()
    cost = {"nfe": counter.nfe, "backward": counter.backward_count, "seconds": round(seconds / count, 5)}
    return Run(state.estimate, finite, cost, _build_histories(traces, count), state.is_fitted)


class _WarmUpPrior(CountingPrior):
    class Over(Exception):
        pass

    def __call__(self, x: Tensor, sigma: BatchScalar, condition: Condition = WHITE_NOISE) -> Tensor:
        if self.nfe >= WARM_UP_CALL_COUNT:
            raise self.Over
        return super().__call__(x, sigma, condition)


@torch.no_grad()
def warm_up(solver: Solver, problem: Problem, prior: Denoise) -> None:
    """A solver's first few calls. At a new shape they choose, compile and record kernels, which is not solving."""
    with suppress(_WarmUpPrior.Over):
        states = solver(
            problem, _WarmUpPrior(wrap_prior(prior, problem.operator)), BatchGenerator(range(problem.shape[0]))
        )
        deque(islice(states, WARM_UP_CALL_COUNT), 0)
