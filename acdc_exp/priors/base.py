"""The interface of a prior."""

import math
from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from acdc_exp.core.errors import UserError
from acdc_exp.core.tensors import BatchScalar, clamp_max, clamp_min, repeat_per_image
from acdc_exp.core.weights import compute_weights_hash
from acdc_exp.priors.condition import WHITE_NOISE, Condition
from acdc_exp.priors.graphs import InferenceGraphCache, compile_for_largest_input
from acdc_exp.priors.group_norm import keep_channels_last
from acdc_exp.priors.schedule_network import ScheduleNetwork
from acdc_exp.priors.spec import LINEAR_REGIME_SIGMA, PriorSpec
from acdc_exp.priors.tiling import apply_in_fixed_tiles, apply_in_overlapping_tiles

MIN_TRAINED_SIGMA = 0.01  # that the networks were trained for
SPEC_FIELDS = frozenset(field.name for field in fields(PriorSpec))
Denoise = Callable[[Tensor, Any], Tensor]  # D(x, sigma), not clipped; sigma is a float or a (B, 1, 1, 1) tensor


def denoise_per_sigma(denoise: Denoise, x: Tensor, sigma: Tensor) -> Tensor:
    """Apply a denoiser of scalar σ to x (B, C, H, W) with `sigma` (B, 1, 1, 1). ∂/∂σ is a finite difference."""
    sigmas = sigma.flatten().tolist()

    def denoise_scaled(gain: float) -> Tensor:
        if len(set(sigmas)) == 1:
            return denoise(x, gain * sigmas[0])
        return torch.cat([denoise(image[None], gain * std) for image, std in zip(x, sigmas, strict=True)])

    output = denoise_scaled(1)
    if not sigma.requires_grad:
        return output
    with torch.no_grad():
        slope = (output - denoise_scaled(0.95)) / (0.05 * sigma)
    return output + (sigma - sigma.detach()) * slope


def denoise_per_channel(denoise: Denoise, x: Tensor, sigma: BatchScalar) -> Tensor:
    """Denoise each channel of x (B, C, H, W) as a grey image. A variance follows in the same order."""
    output = denoise(x.flatten(0, 1)[:, None], repeat_per_image(sigma, x.shape[1]))
    return output.unflatten(0, x.shape[:2]).transpose(1, 2).flatten(1, 2)


class Prior(nn.Module):
    """D(x, sigma) around a `network`. Only the network runs in low precision; x stays in fp32.

    A subclass defines `network`, `forward` and `spec`. The fields of `spec` can be read as attributes, and a
    subclass can override one with an attribute of the same name, such as `channels` or `tile`.
    """

    network: nn.Module
    architecture: dict[str, Any]  # the constructor's arguments, for a checkpoint
    spec = PriorSpec()
    mixed_precision: torch.dtype | None = None  # of the network, while its weights stay in fp32
    quick: InferenceGraphCache | None = None
    recorded: Callable[..., Tensor] | None = None  # replaces the network while it is trained on a GPU
    choice: str | None = None  # its name in conf/prior, once loaded from there
    weights: str | None = None  # their hash, before rounding to the working precision

    def __init__(self) -> None:
        super().__init__()
        self.schedule_network: ScheduleNetwork | None = None  # the schedule network that it was trained with

    def __getattr__(self, name: str) -> Any:
        is_field = name in SPEC_FIELDS and name not in self._modules
        return getattr(self.spec, name) if is_field else super().__getattr__(name)

    def __call__(
        self, x: Tensor, sigma: BatchScalar, call_index: int = 0, condition: Condition = WHITE_NOISE
    ) -> Tensor:
        """Denoise x (B, C, H, W) in [-1, 1], of any size and channel count. A tile grid shifts with `call_index`."""
        if x.ndim != 4:
            raise UserError(f"a prior takes images (B, C, H, W), not {tuple(x.shape)}")
        spec = get_spec(self)
        if spec.fixed_sigma:
            return super().__call__(x, sigma)
        denoise = partial(self, call_index=call_index, condition=condition)
        if isinstance(sigma, Tensor):
            sigma = sigma.to(x).reshape(-1, 1, 1, 1).expand(len(x), 1, 1, 1)
            if not spec.supports_batched_sigma:
                return denoise_per_sigma(denoise, x, sigma)
        elif sigma > (max_sigma := spec.get_max_sigma(x.shape[1])):
            raise UserError(
                f"this prior works up to sigma={max_sigma:.2f} on such images, not {sigma:.2f}; "
                "start lower, or choose another prior"
            )
        if spec.channels in (None, x.shape[1]):
            return self._denoise_any_sigma(x, sigma, call_index, condition)
        if x.shape[1] != 1:
            if condition.noise_gain is not None:
                condition = replace(condition, noise_gain=condition.noise_gain.expand_as(x).flatten(0, 1)[:, None])
            return denoise_per_channel(partial(denoise, condition=condition), x, sigma)
        # Three copies of one noise have the luma noise of independent ones √3 times as strong.
        sigma = 3**0.5 * sigma
        if LINEAR_REGIME_SIGMA < spec.max_sigma < math.inf:
            x = spec.max_sigma / clamp_min(sigma, spec.max_sigma) * x
        sigma, condition = clamp_max(sigma, spec.max_sigma), replace(condition, is_replicated=True)
        return (
            self._denoise_any_sigma(x.expand(-1, 3, -1, -1), sigma, call_index, condition).unflatten(1, (-1, 3)).mean(2)
        )

    def denoise_conditioned(self, x: Tensor, sigma: BatchScalar, condition: Condition) -> Tensor:
        """D(x, sigma) for x (B, C, H, W) under a condition, which a prior without such inputs ignores."""
        return self(x, sigma, condition=condition)

    def _denoise_any_sigma(self, x: Tensor, sigma: BatchScalar, call_index: int, condition: Condition) -> Tensor:
        is_exact = condition.with_variance or condition.noise_spectrum is not None
        clamped = sigma if is_exact else clamp_min(sigma, MIN_TRAINED_SIGMA)
        denoised = self._denoise_any_size(x, clamped, call_index, condition)
        # The score hardly changes below MIN_TRAINED_SIGMA, so the residual scales with σ².
        return denoised if clamped is sigma else x.lerp(denoised, (sigma / clamped) ** 2)

    def _denoise_any_size(self, x: Tensor, sigma: BatchScalar, call_index: int, condition: Condition) -> Tensor:
        network = partial(super().__call__, **({"variance": True} if condition.with_variance else {}))
        if self.tile:
            return apply_in_fixed_tiles(network, x, sigma, self.tile, call_index)
        return apply_in_overlapping_tiles(network, x, sigma, self.multiple, self.receptive_radius).contiguous()

    def move_to_device(self, device: torch.device, dtype: torch.dtype) -> Self:
        """Move to `device`, cast the network to `dtype`, and freeze the weights."""
        # diffusers overrides `to` with warnings that do not concern a UNet2DModel
        nn.Module.to(self.network, device=device, dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if self.schedule_network is not None:
            self.schedule_network.to(device)
        return self.eval().requires_grad_(False)

    def run_network(self, *inputs: Tensor) -> Tensor:
        return self.network(*inputs)

    def apply_network(self, *inputs: Tensor) -> Tensor:
        if self.recorded is not None and torch.is_grad_enabled():
            return self.recorded(*inputs)
        if self.mixed_precision is not None:
            with torch.autocast(inputs[0].device.type, self.mixed_precision):
                return self.run_network(*inputs)
        # A solver that differentiates the prior would compile it all again, and a graph records no gradients.
        return (self.run_network if self.quick is None or torch.is_grad_enabled() else self.quick)(*inputs)

    def accelerate(self, compiled: bool = False, **compile_options: Any) -> None:
        """Use channels-last group norms and CUDA graphs, and `torch.compile` if `compiled`. Only rounding changes."""
        keep_channels_last(self.network)
        run = compile_for_largest_input(self.run_network, **compile_options) if compiled else self.run_network
        self.quick = InferenceGraphCache(run, self.network)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"quick": None, "recorded": None}  # a copy must not run the original's weights

    def constrain(self) -> None:
        """Project the weights onto their constraint set after a training step."""

    def to_network(self, x: Tensor) -> Tensor:
        return x.to(next(self.network.parameters()).dtype, memory_format=torch.channels_last)

    def compute_hash(self) -> str:
        return compute_weights_hash(self)


class FunctionPrior(Prior):
    def __init__(self, function: Denoise) -> None:
        super().__init__()
        self.function, self.network = function, nn.Identity()

    def forward(self, x: Tensor, sigma: float) -> Tensor:
        return self.function(x, sigma)


def get_spec(prior: Denoise) -> PriorSpec:
    """The complete spec of a `Prior`, with its overrides and weights hash; the default one for a plain function."""
    if not isinstance(prior, Prior):
        return PriorSpec()
    values = {name: getattr(prior, name) for name in SPEC_FIELDS}
    values.update(is_symmetry_known=True, weights_hash=prior.weights)
    return PriorSpec(**values)
