"""The length of a method: `budget` scales its step counts, and `nfe` fits them to a number of prior calls."""

import itertools
import math

import torch
from torch import Tensor

from acdc_exp.config.build import build_solver, build_task
from acdc_exp.config.compose import load_default_settings
from acdc_exp.config.presets import method_name
from acdc_exp.config.settings import Settings, without
from acdc_exp.core.errors import NotApplicable, UserError
from acdc_exp.core.random import BatchGenerator
from acdc_exp.engine.run import run
from acdc_exp.solvers.base import Problem

# The group, the key and the minimum of each step count. The first two are the length of the method.
STEP_COUNTS = (("baseline", "steps", 2), ("schedule", "anneal", 1), ("schedule", "average", 1))
Groups = dict[str, Settings]


def get_step_counts(groups: Groups) -> list[tuple[str, str, int, int]]:
    """The rows of STEP_COUNTS that the method has, each with its positive value appended."""
    rows = [(group, key, minimum, groups.get(group, {}).get(key)) for group, key, minimum in STEP_COUNTS]
    return [(group, key, minimum, count) for group, key, minimum, count in rows if isinstance(count, int) and count > 0]


def scale_steps(groups: Groups, factor: float) -> Groups:
    """Return `groups` with each step count multiplied by `factor` and rounded."""
    groups = dict(groups)
    for group, key, minimum, count in get_step_counts(groups):
        groups[group] = groups[group] | {key: max(round(count * factor), min(count, minimum))}
    return groups


class _LimitExceeded(Exception):
    pass


def count_nfe(groups: Groups, limit: float = math.inf) -> int:
    """The prior calls of one run on one image, counted on a 2×2 problem. Counting stops soon after `limit`.

    The stub prior returns zeros, which never fit y, so a method with early stopping reports its maximum.
    """
    groups = {name: without(settings, "search") for name, settings in without(groups, "term").items()}
    if "schedule" in groups:
        groups["schedule"] |= {"x_update": "fast"}
    if groups.get("denoiser", {}).get("name") == "mmse":
        groups["denoiser"] = load_default_settings("denoiser", "tweedie", "")  # also one call a step, but for any prior
    shape, task = (1, 1, 2, 2), build_task(groups["task"])
    operator = task.build_dry_run_operator(shape)
    problem = Problem(operator(torch.ones(shape)), operator, task.get_simulated_noise(), shape)

    calls = itertools.count()

    def denoise(x: Tensor, sigma: object) -> Tensor:
        if next(calls) > limit:
            raise _LimitExceeded
        return 0 * x

    try:
        return int(run(build_solver(groups, torch.device("cpu")), problem, denoise, BatchGenerator([0])).cost["nfe"])
    except _LimitExceeded:
        return next(calls)


def fit_steps(groups: Groups, nfe: int) -> Groups:
    """Return `groups` with the largest step count whose `count_nfe` is at most `nfe`, found by bisection.

    A method whose NFE does not grow with a step count is unchanged. Raises NotApplicable if no step count fits.
    """
    lengths = [count for _, key, _, count in get_step_counts(groups) if key != "average"]
    length = lengths[0] if lengths else 1

    def count_at(steps: int) -> float:
        try:
            return count_nfe(scale_steps(groups, steps / length), nfe) if lengths else math.inf
        except UserError:  # the solver rejects this step count
            return math.inf

    low, high, best_count = 0, length, -1.0
    count: float = count_nfe(groups, nfe)
    while best_count < count <= nfe:
        low, high, best_count, count = high, 2 * high, count, count_at(2 * high)
    while count > nfe and high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if count_at(middle) <= nfe else (low, middle)
    if not low:
        minimum = count_nfe(scale_steps(groups, 0))
        raise NotApplicable(f"{method_name(groups)} needs at least {minimum} NFE, which exceeds nfe={nfe}")
    return scale_steps(groups, low / length)
