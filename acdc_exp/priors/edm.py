"""Networks as D(x, sigma) under the preconditioning of EDM (Karras et al. 2022)."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from acdc_exp.core.constraints import PositiveInt
from acdc_exp.core.tensors import BatchScalar, apply_high_pass, clamp_max
from acdc_exp.priors.base import MIN_TRAINED_SIGMA, Prior
from acdc_exp.priors.compact import FEATURE_SIZES, SOLVER_SIZE, SPECTRUM_SIZE, CompactNet
from acdc_exp.priors.condition import Condition
from acdc_exp.priors.diffusion import Config, build_unet, get_unet_geometry
from acdc_exp.priors.spec import LINEAR_REGIME_SIGMA, PriorSpec
from acdc_exp.priors.tiling import apply_in_overlapping_tiles

DATA_STD = 0.5
DETAIL_STD = 0.05


def _apply_preconditioning(x: Tensor, sigma: Tensor, predict: Callable[[Tensor], Tensor]) -> Tensor:
    c_in = (sigma**2 + DATA_STD**2).rsqrt()
    return torch.addcmul((DATA_STD * c_in) ** 2 * x, sigma * DATA_STD * c_in, predict(c_in * x).float())


def _broadcast_rows(values: BatchScalar, x: Tensor) -> Tensor:
    """One row for each image of x, whose batch may hold several consecutive planes for each row of `values`."""
    if not isinstance(values, Tensor):
        return x.new_full((len(x), 1), values)
    return values.reshape(len(values), -1).repeat_interleave(len(x) // len(values), 0)


class EdmPrior(Prior):
    max_sigma = 160.0  # the upper end of the training distribution
    spec = PriorSpec(max_sigma=max_sigma, supports_batched_sigma=True)

    def predict(self, x: Tensor, sigma: Tensor, scaled: Tensor, c_noise: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor, sigma: float | Tensor) -> Tensor:
        sigmas = sigma if isinstance(sigma, Tensor) else x.new_full((1, 1, 1, 1), sigma)
        return _apply_preconditioning(
            x, sigmas, lambda scaled: self.predict(x, sigmas, scaled, sigmas.flatten().log() / 4)
        )


class CompactPrior(EdmPrior):
    """`CompactNet` as a denoiser. Each flag adds the input for one part of a `Condition`."""

    def __init__(
        self,
        channels: int,
        widths: Sequence[PositiveInt],
        blocks: Sequence[PositiveInt],
        real_noise: bool = False,
        solver_features: bool = False,
        jpeg: bool = False,
    ) -> None:
        super().__init__()
        flags = {"real_noise": real_noise, "solver_features": solver_features, "jpeg": jpeg}
        self.architecture = {"kind": "compact", "channels": channels, "widths": list(widths), "blocks": list(blocks)}
        self.architecture |= flags
        conditions = frozenset(name for name, is_enabled in flags.items() if is_enabled)
        self.network = CompactNet(2 * channels, channels, widths, blocks, conditions)
        multiple, block_counts = 2 ** len(widths), [2 * count for count in blocks[:-1]] + [blocks[-1]]
        radius = 6 + multiple + sum(4 * count * 2**level for level, count in enumerate(block_counts))
        self.spec = replace(
            self.spec, channels=channels, multiple=multiple, receptive_radius=radius, conditions=conditions
        )

    def forward(self, x: Tensor, sigma: float | Tensor) -> Tensor:
        """In the linear regime D falls as 1/σ², which is more exact there than the network."""
        clamped = clamp_max(sigma, LINEAR_REGIME_SIGMA)
        if clamped is sigma:
            return super().forward(x, sigma)
        ratio = clamped / sigma
        return ratio * super().forward(ratio * x, clamped)

    def predict(self, x: Tensor, sigma: Tensor, scaled: Tensor, c_noise: Tensor) -> Tensor:
        return self._predict_conditioned(x, sigma, F.pad(c_noise[:, None], (0, sum(FEATURE_SIZES) - 1)), None, scaled)

    def _predict_conditioned(
        self, x: Tensor, sigma: Tensor, features: Tensor, gain: Tensor | None, scaled: Tensor
    ) -> Tensor:
        # At low noise, EDM's scaling leaves the noise tiny beside the image; local detail shows it at unit size.
        detail = apply_high_pass(x) * (sigma**2 + DETAIL_STD**2).rsqrt()
        log_gain = [] if gain is None else [gain.log()]
        if gain is None and self.recorded is not None:  # a captured graph has one signature
            log_gain = [torch.zeros_like(x)]
        return self.apply_network(self.to_network(torch.cat([scaled, detail], 1)), features, *log_gain)

    def with_conditions(self, conditions: Collection[str]) -> "CompactPrior":
        """A copy with exactly these optional inputs. Those that it had keep their weights."""
        channels, widths, blocks = (self.architecture[key] for key in ("channels", "widths", "blocks"))
        prior = CompactPrior(channels, widths, blocks, **dict.fromkeys(conditions, True))
        prior.network.load_state_dict(self.network.state_dict(), strict=False)
        prior.schedule_network = self.schedule_network
        return prior

    def _denoise_any_size(self, x: Tensor, sigma: BatchScalar, call_index: int, condition: Condition) -> Tensor:
        if condition.is_default:
            return super()._denoise_any_size(x, sigma, call_index, condition)
        gain, sigmas = condition.noise_gain, _broadcast_rows(clamp_max(sigma, self.max_sigma), x)
        spectrum, solver = x.new_zeros(len(x), SPECTRUM_SIZE), x.new_zeros(len(x), SOLVER_SIZE)
        if condition.noise_spectrum is not None:
            bands = sigmas * _broadcast_rows(condition.noise_spectrum, x)
            if condition.is_replicated:  # no chroma noise
                bands = F.pad(bands.chunk(2, 1)[0], (0, SPECTRUM_SIZE // 2))
            # σ is the geometric mean of the middle luma bands, where signal and noise are comparable.
            sigmas = bands[:, 1:4].clamp(min=MIN_TRAINED_SIGMA / 4).log().mean(1, True).exp()
            spectrum = (bands / sigmas).log().clamp(-4, 2) / 2
        if condition.solver_features is not None:
            parts = condition.solver_features, condition.is_replicated, condition.is_complex
            solver = torch.cat([_broadcast_rows(part, x) for part in parts], 1)
        gates = gain is not None, condition.solver_features is not None, condition.is_jpeg
        features = [sigmas.log() / 4, spectrum, solver, *(_broadcast_rows(gate, x) for gate in gates)]

        def denoise_tile(tile: Tensor, rows: Any) -> Tensor:
            image, tile_gain = (tile, None) if gain is None else tile.chunk(2, 1)
            std = rows[:, :1] if tile_gain is None else rows[:, :1] * tile_gain
            predict = partial(self._predict_conditioned, image, std, rows[:, 1:].flatten(1), tile_gain)
            return _apply_preconditioning(image, std, predict)

        stacked = x if gain is None else torch.cat([x, gain.clamp(0.05, 20).expand_as(x)], 1)
        rows = torch.cat([sigmas, *features], 1)[..., None, None]
        return apply_in_overlapping_tiles(denoise_tile, stacked, rows, self.multiple, self.receptive_radius)


class UNetPrior(EdmPrior):
    """A diffusers UNet2DModel; `unet` is its configuration."""

    def __init__(self, channels: int, unet: Config) -> None:
        super().__init__()
        self.architecture = {"kind": "unet", "channels": channels, "unet": unet}
        self.network = build_unet(unet | {"in_channels": channels, "out_channels": channels})
        self.spec = replace(self.spec, **get_unet_geometry(self.network))

    def predict(self, x: Tensor, sigma: Tensor, scaled: Tensor, c_noise: Tensor) -> Tensor:
        # The UNet's sinusoidal embedding is made for times from 0 to 1000.
        return self.apply_network(self.to_network(scaled), 400 * c_noise + 480)

    def run_network(self, *inputs: Tensor) -> Tensor:
        return self.network(*inputs).sample
