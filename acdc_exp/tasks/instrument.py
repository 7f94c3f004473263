"""Tasks whose measurement is an instrument's file, and whose result is an array in that file's units."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from torch import Tensor

from acdc_exp.data.scans import Given, Scan
from acdc_exp.solvers.base import Problem
from acdc_exp.tasks.base import Task


class Slice(NamedTuple):
    problem: Problem
    in_units: Callable[[Tensor], Tensor]  # from the solver's x
    unit: float  # what a difference of 1 in the shown image is in those units
    found: dict[str, float]
    as_pixels: Callable[[Tensor], Tensor] = lambda x: x  # from an x that was fitted through the operator


@dataclass(frozen=True, kw_only=True)
class Instrument(Task):
    max_noise_std = math.inf  # it is in the file's units
    suffixes: ClassVar[set[str]]
    advice: ClassVar[str]  # for a result that does not fit its measurement

    def open(self, given: Given) -> Scan:
        raise NotImplementedError

    def build_slice(self, scan: Scan, index: int) -> Slice:
        raise NotImplementedError
