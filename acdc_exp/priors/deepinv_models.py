"""The denoisers of deepinv, which work on [0, 1], as priors on [-1, 1]."""

import inspect
import json
import math
import os
from pathlib import Path
from typing import Any, NewType, Self
from unittest.mock import patch

import torch
from torch import Tensor, nn

from acdc_exp.core.constraints import Positive, PositiveInt
from acdc_exp.core.errors import UserError, get_first_line
from acdc_exp.core.weights import compute_weights_hash, load_strictly, read_weights
from acdc_exp.priors.base import Prior
from acdc_exp.priors.spec import PriorSpec

ModelName = NewType("ModelName", str)  # a setting annotated `str` would be resolved as a path if such a file exists
CHANNEL_ARGUMENTS = ("in_channels", "in_chans", "in_nc", "img_channels", "channels")
SIZE_MULTIPLES = {"FFDNet": 2}  # of the models that do not pad their input


class DeepinvPrior(Prior):
    """The weights stay in fp32, and the network runs without CUDA graphs, since some denoisers iterate on the host."""

    def __init__(self, network: nn.Module, spec: PriorSpec, description: str) -> None:
        super().__init__()
        self.network, self.spec, self.description = network, spec, description

    def forward(self, x: Tensor, sigma: float) -> Tensor:
        return 2 * self.apply_network((x + 1) / 2, x.new_full((len(x),), sigma / 2)).float() - 1

    def move_to_device(self, device: torch.device, dtype: torch.dtype) -> Self:
        self.mixed_precision = None if dtype == torch.float32 else dtype
        return self.to(device).eval().requires_grad_(False)

    def accelerate(self, compiled: bool = False, **compile_options: Any) -> None:
        if compiled:
            self.network.compile(**compile_options)

    def compute_hash(self) -> str:
        return compute_weights_hash(self, self.description)


def load_deepinv(
    model: ModelName,
    path: Path | None = None,
    options: dict[str, Any] | None = None,
    max_sigma: Positive | None = None,
    multiple: PositiveInt | None = None,
) -> DeepinvPrior:
    """A denoiser of `deepinv.models` by name.

    Args:
        model: its class or factory, such as DRUNet.
        path: a file with its state dict; by default deepinv downloads its pretrained weights.
        options: arguments of its constructor.
        max_sigma: the largest σ that it handles, on the scale of [-1, 1].
        multiple: images are padded to a multiple of it; by default, what the model needs.
    """
    try:
        from deepinv import models
    except ImportError as error:
        raise UserError("prior=deepinv needs deepinv; run pip install 'acdc_exp[deepinv]'") from error

    unknown = UserError(
        f"prior.model={model} is not a denoiser of deepinv.models; use one such as DRUNet or TVDenoiser"
    )
    build = getattr(models, model, None)
    if not callable(build) or (isinstance(build, type) and not issubclass(build, models.Denoiser)):
        raise unknown
    defaults = {name: parameter.default for name, parameter in inspect.signature(build).parameters.items()}
    options = dict(options or {})
    if "pretrained" in defaults and (path is not None or defaults["pretrained"] is None):
        options = {"pretrained": "download" if path is None else None} | options
    try:
        # deepinv downloads through torch.hub, which unpickles code by default.
        with patch.dict(os.environ, TORCH_FORCE_WEIGHTS_ONLY_LOAD="1"):
            network = build(**options)
    except Exception as error:  # a constructor raises deepinv's own, import, download and argument errors
        raise UserError(
            f"cannot build prior.model={model}: {get_first_line(error)}; check prior.options, or set prior.path"
        ) from error
    if not isinstance(network, models.Denoiser):
        raise unknown
    arguments, has_weights = defaults | options, any(True for _ in network.parameters())
    if path is not None:
        load_strictly(network, read_weights(path), path, model)
    elif has_weights and not arguments.get("pretrained"):
        raise UserError(f"prior.model={model} would have random weights; set prior.path to a state dict")
    channels = next((arguments[name] for name in CHANNEL_ARGUMENTS if name in arguments), 3 if has_weights else None)
    spec = PriorSpec(
        channels=channels if isinstance(channels, int) else None,
        multiple=multiple or SIZE_MULTIPLES.get(model, 1),
        max_sigma=max_sigma or math.inf,
    )
    return DeepinvPrior(network, spec, json.dumps([model, options], sort_keys=True, default=str))
