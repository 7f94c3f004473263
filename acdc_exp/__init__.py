"""Image restoration by plug-and-play ADMM with a diffusion prior and the AC-DC denoiser."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from acdc_exp.core.errors import UserError

if TYPE_CHECKING:
    from acdc_exp.api import Result, load_prior, restore, restore_image, solve

__all__ = ["Result", "UserError", "load_prior", "restore", "restore_image", "solve"]


def __getattr__(name: str) -> Any:
    """The API needs torch, which `acdc --help` should not wait for."""
    if name in __all__:
        return getattr(import_module("acdc_exp.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
