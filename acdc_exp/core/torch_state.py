"""Isolating a call of the Python API from the caller's autocast, inference mode and default dtype."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

AUTOCAST_DEVICES = ("cpu", "cuda", "mps")


def _clone_inference_tensor(value: Any) -> Any:
    return value.clone() if isinstance(value, Tensor) and value.is_inference() else value


class _CloneInferenceTensors(TorchFunctionMode):
    """Autograd cannot save a tensor that was made in inference mode, such as a mask in the caller's operator."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        values = (*args, *kwargs.values())
        if torch.is_grad_enabled() and any(isinstance(value, Tensor) and value.requires_grad for value in values):
            args = [_clone_inference_tensor(value) for value in args]
            kwargs = {key: _clone_inference_tensor(value) for key, value in kwargs.items()}
        return func(*args, **kwargs)


@contextmanager
def use_default_dtype(dtype: torch.dtype) -> Iterator[None]:
    previous = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(previous)


@contextmanager
def use_default_torch_state() -> Iterator[None]:
    """Solvers need float32 arithmetic, and some of them need autograd."""
    with ExitStack() as stack:
        stack.enter_context(use_default_dtype(torch.float32))
        for device_type in filter(torch.is_autocast_enabled, AUTOCAST_DEVICES):
            stack.enter_context(torch.autocast(device_type, enabled=False))
        if torch.is_inference_mode_enabled():
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.no_grad())
            stack.enter_context(_CloneInferenceTensors())
        yield
