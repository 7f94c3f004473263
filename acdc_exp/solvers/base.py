"""What a solver is given and what it yields."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from typing import Any, NamedTuple, TypeVar, cast

import torch
from torch import Tensor

from acdc_exp.core.errors import NotApplicable
from acdc_exp.core.optimize import compute_value_and_gradient
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import BatchScalar, Shape
from acdc_exp.likelihoods import Likelihood, StructuredGaussian, WhiteGaussian
from acdc_exp.operators import LinearOperator, Operator
from acdc_exp.operators.base import Prox
from acdc_exp.priors.wrappers import WrappedPrior
from acdc_exp.solvers.proximal import build_data_prox

DIVERGENCE_THRESHOLD = 1e4


@dataclass(frozen=True)
class Problem:
    """y scatters round operator(x) as `likelihood` says, for an unknown x of this shape."""

    y: Tensor
    operator: Operator
    likelihood: Likelihood
    shape: Shape
    guess: Tensor | None = None  # in place of the operator's own first guess
    weights: Tensor | None = None  # of each sample of y, which scale its precision; 0 means missing

    @property
    def noise_std(self) -> float:
        return self.likelihood.level

    @property
    def noise_variance(self) -> float:
        return self.likelihood.variance

    def to(self, device: torch.device) -> "Problem":
        weights = None if self.weights is None else self.weights.to(device)
        return replace(self, y=self.y.to(device), operator=self.operator.to(device), weights=weights)

    def zeros(self) -> Tensor:
        return self.y.new_zeros(self.shape)

    def misfit(self, x: Tensor) -> Tensor:
        """f(x) for each image: σ_n² times −log p(y | x), which is ½‖A(x) − y‖² under white noise."""
        predicted = self.operator(x) if self.weights is None else self.y.lerp(self.operator(x), self.weights.sqrt())
        return self.likelihood.misfit(predicted, self.y)

    def gradient(self, x: Tensor) -> Tensor:
        """∇f."""
        if isinstance(self.likelihood, WhiteGaussian) and self.weights is None:
            return self.operator.gradient(x, self.y)
        return compute_value_and_gradient(self.misfit, x)[1]

    @cached_property
    def data_prox(self) -> Prox | None:
        return build_data_prox(self.operator, self.likelihood, self.y, self.weights)

    def prox(self, v: Tensor, weight: BatchScalar, start: Tensor | None = None) -> Tensor:
        """argmin_x 2f(x) + weight·‖x − v‖²."""
        if self.data_prox is None:
            raise NotApplicable("this method needs an operator with a `prox`")
        return self.data_prox(v, weight, start)

    def first_guess(self) -> Tensor:
        guess = self.operator.first_guess(self.y) if self.guess is None else self.guess
        return guess if guess.shape == self.shape else self.zeros()

    def get_filled_initial_estimate(self) -> Tensor:
        guess = self.operator.get_filled_initial_estimate(self.y) if self.guess is None else self.guess
        return guess if guess.shape == self.shape else self.zeros()


class State(NamedTuple):
    estimate: Tensor  # what the solver would return if stopped here
    done: float  # the fraction of the work, up to 1
    trace: Mapping[str, BatchScalar]  # this iteration's row of history.csv
    stages: Mapping[str, Tensor] = {}  # what the denoiser made on its way
    is_fitted: bool = True  # to y through the operator, as a formula's result is not


Solver = Callable[[Problem, WrappedPrior, BatchGenerator], Iterator[State]]
AnySolver = TypeVar("AnySolver", bound=Callable[..., Iterator[State]])


def require(what: str, holds: Callable[[Problem], bool]) -> Callable[[AnySolver], AnySolver]:
    """Make a solver refuse a problem when it is called, not when its first state is asked for."""

    def guard(solver: AnySolver) -> AnySolver:
        @wraps(solver)
        def guarded(problem: Problem, *arguments: Any, **settings: Any) -> Iterator[State]:
            if not holds(problem):
                raise NotApplicable(f"{solver.__name__} needs {what}")
            return solver(problem, *arguments, **settings)

        return cast(AnySolver, guarded)

    return guard


def assume_white_noise(solver: AnySolver) -> AnySolver:
    """For a method whose steps are only defined, or only stable, if the noise is white."""

    @wraps(solver)
    def whitened(problem: Problem, *arguments: Any, **settings: Any) -> Iterator[State]:
        if isinstance(problem.likelihood, StructuredGaussian):
            problem = replace(problem, likelihood=WhiteGaussian(problem.noise_std))
        return solver(problem, *arguments, **settings)

    return cast(AnySolver, whitened)


def is_quadratic(problem: Problem) -> bool:
    """Whether the misfit is a quadratic."""
    return isinstance(problem.operator, LinearOperator) and isinstance(
        problem.likelihood, WhiteGaussian | StructuredGaussian
    )


def is_least_squares(problem: Problem) -> bool:
    """Whether the misfit is ½‖Ax − y‖², so that what is linear in x is found with y = 0."""
    return is_quadratic(problem) and isinstance(problem.likelihood, WhiteGaussian) and problem.weights is None


def clip(x: Tensor) -> Tensor:
    """Clamp to [-1, 1]. Runaway values become NaN, or clamping would pass a diverged image off as a result."""
    return torch.where(x.abs() < DIVERGENCE_THRESHOLD, x.clamp(-1, 1), torch.nan)
