"""Functions and deepinv physics as operators."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from acdc_exp.core.errors import UserError, get_first_line
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import Shape, get_shape, join_complex
from acdc_exp.core.torch_state import use_default_dtype
from acdc_exp.operators.base import LinearOperator, Operator

Function = Callable[[Tensor], Tensor]
ROUNDING = 1e-4  # relative, of a function that counts as linear
NORM_STEPS = 6


def _translate_errors(function: Function, dtype: torch.dtype) -> Function:
    """Call `function` in `dtype`, and return real values in the type of x."""

    def run(x: Tensor) -> Tensor:
        try:
            with use_default_dtype(dtype):
                y = function(x.to(dtype))
            return (torch.view_as_real(y.resolve_conj()) if y.is_complex() else y).to(x.dtype)
        except (UserError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # foreign code can raise anything
            cause = f"{type(error).__name__}: {get_first_line(error)}"
            raise UserError(f"the operator failed on a tensor of shape {tuple(x.shape)} ({cause})") from error

    return run


class FunctionOperator(Operator):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


class LinearFunction(LinearOperator):
    def __init__(self, function: Function, transpose: Function, like: Tensor) -> None:
        super().__init__()
        self.function, self.transpose = function, transpose
        self.shape: Shape = get_shape(like)
        self.curvature = float(torch.as_tensor(self.compute_squared_norm(like, NORM_STEPS)).max()) or 1.0

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x.float()).to(x.dtype)

    def adjoint(self, y: Tensor) -> Tensor:
        return self.transpose(y.float()).to(y.dtype)

    def get_filled_initial_estimate(self, y: Tensor) -> Tensor:
        return self.fill_adjoint(y)

    def first_guess(self, y: Tensor) -> Tensor:
        """Aᵀy has the operator's scale; a mildly regularised inverse has the image's."""
        return self.prox(y.new_zeros(self.shape), y, 0.01 * self.curvature).clamp(-1, 1)


def _is_linear(function: Function, like: Tensor) -> bool:
    """One probe is faint and one reaches far past [-1, 1], so a clip or a curve anywhere in that range shows."""
    noise = BatchGenerator([0] * len(like))
    faint, strong = 0.3 * noise.like(like), 1 + 3 * noise.like(like)
    expected = 2 * function(faint) - 0.7 * function(strong)
    return bool((function(2 * faint - 0.7 * strong) - expected).norm() <= ROUNDING * expected.norm())


def _from_function(function: Function, like: Tensor) -> Operator:
    with torch.enable_grad():
        x = torch.zeros_like(like).requires_grad_()
        y = function(x)
    if not y.requires_grad:
        raise UserError("the operator is not differentiable; write it in PyTorch, or subclass LinearOperator")
    if not _is_linear(function, like):
        return FunctionOperator(function)
    # A linear function has the same derivative everywhere, so one graph serves every call.
    return LinearFunction(function, lambda v: torch.autograd.grad(y, x, v, retain_graph=True)[0], like)


def build_complex_operator(thing: Any, y: Tensor, shape: Shape, dtype: torch.dtype = torch.float32) -> Operator:
    """For a function or a physics of complex images of this shape."""
    function = getattr(thing, "A", thing)
    planes = y.real.new_zeros(shape[0], 2 * shape[1], *shape[2:])
    operator = _from_function(_translate_errors(lambda x: function(join_complex(x)), dtype), planes)
    operator.shape, operator.is_complex, operator.measurement_is_image = get_shape(planes), True, False
    return operator


def convert_to_operator(
    thing: Any, y: Tensor, shape: Shape | None = None, dtype: torch.dtype = torch.float32
) -> Operator:
    """`shape` is that of x, where it differs from y's. A physics' `A` leaves out its noise model."""
    if isinstance(thing, Operator):
        return thing
    function = _translate_errors(getattr(thing, "A", thing), dtype)
    base_classes = {kind.__name__ for kind in type(thing).__mro__}  # without importing deepinv
    if "LinearPhysics" in base_classes:
        transpose = _translate_errors(thing.A_adjoint, dtype)
        operator = LinearFunction(function, transpose, transpose(y))
        if "MRIMixin" in base_classes:  # x is (B, 2, H, W): the real and the imaginary part
            operator.task, operator.is_complex, operator.measurement_is_image = "mri", True, False
        return operator
    return _from_function(function, y.new_zeros(shape or get_shape(y)))
