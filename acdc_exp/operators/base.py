"""What a solver may ask of a measurement model."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from acdc_exp.core.optimize import LinearMap, compute_value_and_gradient, conjugate_gradients, lbfgs
from acdc_exp.core.push_pull import fill_push_pull
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import BatchScalar, Shape, divide_safely, dot, rms, sum_per_image
from acdc_exp.likelihoods import Likelihood

POWER_STEPS = 200
Prox = Callable[[Tensor, BatchScalar, Tensor | None], Tensor]  # of v, the weight and a start


class Operator(nn.Module):
    """A(x) for a batch of images in [-1, 1]. A differentiable `forward` is all that a subclass needs."""

    task = "default"  # whose schedule values suit it
    shape: Shape | None = None  # of x, if it is not that of y
    frame: tuple[Any, ...] = (...,)  # the part of x that y shows
    measurement_is_image = True  # whether y is an image in [-1, 1]
    is_complex = False  # whether x's channels are real and imaginary parts, in turn
    is_volume = False  # whether x's channels are the slices of a volume
    is_nearly_real = False  # whether such an x has only a faint imaginary part
    curvature = 1.0  # roughly the largest of the misfit: ‖A‖² for a linear operator
    likelihood: Likelihood | None = None  # of an instrument whose noise is never white and Gaussian

    @property
    def known(self) -> Tensor | None:
        """The values of y that were measured, if not all."""
        return None

    def misfit(self, x: Tensor, y: Tensor) -> Tensor:
        """½‖A(x) − y‖² for each image."""
        return sum_per_image((self(x) - y).square()) / 2

    def gradient(self, x: Tensor, y: Tensor) -> Tensor:
        return compute_value_and_gradient(lambda x: self.misfit(x, y), x)[1]

    def first_guess(self, y: Tensor) -> Tensor:
        """A rough inverse that needs no prior."""
        return y

    def get_filled_initial_estimate(self, y: Tensor) -> Tensor:
        """Where a solver starts: the first guess, with what was not measured filled in."""
        return self.first_guess(y)

    def to_display_image(self, x: Tensor) -> Tensor:
        """The image that x stands for."""
        return x

    def to_raw_measurement(self, y: Tensor) -> Tensor:
        """y as an instrument would give it."""
        return y

    def export_parameters(self, index: int) -> dict[str, Tensor]:
        """The arrays from which another program can apply it to the image at this place in the batch."""
        return {}

    def preview_measurement(self, y: Tensor) -> Tensor:
        """y as something to look at."""
        return y

    def prox(self, v: Tensor, y: Tensor, weight: BatchScalar, start: Tensor | None = None) -> Tensor:
        """argmin_x ‖A(x) − y‖² + weight·‖x − v‖². Iterative solvers begin at `start`, or else at v."""
        raise NotImplementedError

    def build_prox(self, y: Tensor) -> Prox | None:
        """`prox` with the work that depends on y alone done once; None if there is no `prox`."""
        if type(self).prox is Operator.prox:
            return None
        return lambda v, weight, start: self.prox(v, y, weight, start)


class AmbiguousOperator(Operator):
    """One whose y fits a twin of the image just as well, and many wrong images nearly as well."""

    def get_twin(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def find_rough_solutions(self, y: Tensor, noise: BatchGenerator, starts: int) -> list[Tensor]:
        """Guesses that need no prior."""
        raise NotImplementedError

    def embed_image(self, x: Tensor) -> Tensor:
        """x as a field of a wider space, in which fitting y is easy."""
        raise NotImplementedError

    def extract_image(self, field: Tensor) -> Tensor:
        raise NotImplementedError

    def build_projection(self, y: Tensor, noise_std: float) -> Callable[[Tensor], Tensor]:
        """From a field to a near one that fits y."""
        raise NotImplementedError


class SmoothOperator(Operator):
    """A nonlinear operator whose x-update is a few steps of L-BFGS."""

    prox_steps = 10

    def prox(self, v: Tensor, y: Tensor, weight: BatchScalar, start: Tensor | None = None) -> Tensor:
        def objective(x: Tensor) -> Tensor:
            return self.misfit(x, y) + weight / 2 * sum_per_image((x - v).square())

        return lbfgs(objective, v if start is None else start, steps=self.prox_steps, curvature=self.curvature + weight)


class LinearOperator(Operator):
    """A linear operator with its exact adjoint; the x-update is by conjugate gradients."""

    has_orthogonal_rows = False  # AAᵀ = curvature·I
    prox_steps = 40
    prox_tolerance = 1e-8  # how far the objective may end above its minimum, as a fraction of its first value

    def adjoint(self, y: Tensor) -> Tensor:
        raise NotImplementedError

    def gradient(self, x: Tensor, y: Tensor) -> Tensor:
        return self.adjoint(self(x) - y)

    def first_guess(self, y: Tensor) -> Tensor:
        return self.adjoint(y)

    def get_filled_initial_estimate(self, y: Tensor) -> Tensor:
        return self.fill_adjoint(y) if type(self).first_guess is LinearOperator.first_guess else self.first_guess(y)

    def fill_adjoint(self, y: Tensor) -> Tensor:
        """Aᵀy over what a white image gives, continued smoothly into what A does not see.

        That makes no sense if A mixes signs; then it is zero, and the first x-update does the work.
        """
        spread = self.adjoint(y)
        weights = self.adjoint(self(torch.ones_like(spread)))
        minimum, maximum = weights.amin((1, 2, 3), keepdim=True), weights.amax((1, 2, 3), keepdim=True)
        confidence = (4 * divide_safely(weights, maximum)).clamp(0, 1) * (minimum > -0.2 * maximum)
        return fill_push_pull(divide_safely(spread, weights).clamp(-2, 2), confidence)

    def compute_squared_norm(self, like: Tensor, steps: int = POWER_STEPS) -> BatchScalar:
        """‖A‖² for each image."""
        return self.compute_weighted_norm(like, lambda y: y, steps)

    def compute_weighted_norm(self, like: Tensor, weigh: LinearMap, steps: int = POWER_STEPS) -> Tensor:
        """‖Aᵀ·weigh·A‖, by power iteration. That falls a little short, so 1% is added."""
        v = BatchGenerator([0] * len(like)).like(like) + 1
        for _ in range(steps):
            v = self.adjoint(weigh(self(divide_safely(v, rms(v)))))
        return 1.01 * rms(v)

    def preconditioner(self, weight: BatchScalar) -> Callable[[Tensor], Tensor]:
        """An approximation of (AᵀA + weight)⁻¹."""
        return lambda residual: residual / (self.curvature + weight)

    def prox(self, v: Tensor, y: Tensor, weight: BatchScalar, start: Tensor | None = None) -> Tensor:
        return self.solve_weighted_prox(
            y, lambda residual: residual, self.prox_steps, self.prox_tolerance, v, weight, start
        )

    def solve_weighted_prox(
        self,
        y: Tensor,
        precision: LinearMap,
        steps: int,
        tolerance: float,
        v: Tensor,
        weight: BatchScalar,
        start: Tensor | None,
    ) -> Tensor:
        """argmin_x (A(x) − y)ᵀ·precision(A(x) − y) + weight·‖x − v‖²."""
        x = v if start is None else start
        misfit, pull = y - self(x), v - x
        weighted = precision(misfit)
        return x + conjugate_gradients(
            lambda step: self.adjoint(precision(self(step))) + weight * step,
            self.adjoint(weighted) + weight * pull,
            self.preconditioner(weight),
            steps=steps,
            tolerance=tolerance * (dot(misfit, weighted) + weight * dot(pull, pull)),
        )


class SpectralOperator(LinearOperator):
    """A = U·diag(singular_values)·Vᵀ with orthonormal columns in U and V; the x-update is exact."""

    singular_values: Tensor

    def truncate_singular_values(self, minimum: float) -> Tensor:
        """With those below `minimum` set to 0; a separable operator applies this to each axis."""
        return self.singular_values * (self.singular_values >= minimum)

    def compute_squared_norm(self, like: Tensor, steps: int = 0) -> BatchScalar:
        return (1 + 1e-5) * self.singular_values.max() ** 2  # rounding must not put a norm of 1 below 1

    def to_spectrum(self, x: Tensor) -> Tensor:
        """Vᵀx."""
        return x

    def from_spectrum(self, spectrum: Tensor) -> Tensor:
        """V·spectrum."""
        return spectrum

    def data_spectrum(self, y: Tensor) -> Tensor:
        """Uᵀy."""
        return y

    def adjoint(self, y: Tensor) -> Tensor:
        return self.from_spectrum(self.singular_values * self.data_spectrum(y))

    def prox(self, v: Tensor, y: Tensor, weight: BatchScalar, start: Tensor | None = None) -> Tensor:
        return self._prox(self.data_spectrum(y), v, weight)

    def build_prox(self, y: Tensor) -> Prox | None:
        is_overridden = type(self).prox is not SpectralOperator.prox
        return super().build_prox(y) if is_overridden else partial(self._prox, self.data_spectrum(y))

    def preconditioner(self, weight: BatchScalar) -> LinearMap:
        power = self.singular_values.square()
        return lambda r: (r - self.from_spectrum(power / (power + weight) * self.to_spectrum(r))) / weight

    def _prox(self, data_spectrum: Tensor, v: Tensor, weight: BatchScalar, start: Tensor | None = None) -> Tensor:
        s = self.singular_values
        residual = torch.addcmul(data_spectrum, -s, self.to_spectrum(v))
        return v + self.from_spectrum(s / (s * s + weight) * residual)
