"""Reduced precision and compilation for a denoiser that a user has written."""

from typing import Any

import torch
from torch import Tensor

from acdc_exp.priors.base import Denoise


class AutocastDenoiser:
    """Call `denoiser` under `torch.autocast`, compiled if requested. The output has the dtype of `x`."""

    def __init__(self, denoiser: Denoise, dtype: torch.dtype, compiled: bool) -> None:
        self.denoiser, self.autocast_dtype = denoiser, dtype
        self._call = torch.compile(denoiser) if compiled else denoiser

    def __call__(self, x: Tensor, sigma: Any, **options: Any) -> Tensor:
        with torch.autocast(x.device.type, self.autocast_dtype, enabled=self.autocast_dtype != torch.float32):
            return self._call(x, sigma, **options).to(x.dtype)

    def __getattr__(self, name: str) -> Any:
        """An MMSE denoiser also has `with_potential`."""
        return getattr(object.__getattribute__(self, "denoiser"), name)
