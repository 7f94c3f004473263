"""The UNets of diffusers as D(x, sigma): DDPMs, EDM and flow-matching models."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NewType

import numpy as np
import torch
from torch import Tensor

from acdc_exp.core.constraints import NonNegative
from acdc_exp.core.errors import UserError
from acdc_exp.core.tensors import BatchScalar
from acdc_exp.core.weights import compute_weights_hash
from acdc_exp.priors.base import Prior
from acdc_exp.priors.diffusers_components import PromptedUNet, embed_prompts, load_latent_prior
from acdc_exp.priors.diffusers_files import (
    Config,
    build_without_weights,
    find_file,
    load_component_weights,
    read_config,
    reject_unsupported,
)
from acdc_exp.priors.spec import PriorSpec

Prompt = NewType("Prompt", str)  # a setting annotated `str` would be resolved as a path if such a file exists
FLOW_SCHEDULERS = ("FlowMatchEulerDiscreteScheduler", "FlowMatchHeunDiscreteScheduler")
EDM_SCHEDULERS = ("EDMEulerScheduler", "EDMDPMSolverMultistepScheduler")
SUPPORTED_UNET: dict[str, tuple[Any, ...]] = {
    "_class_name": ("UNet2DModel", "UNet2DConditionModel"),
    "time_embedding_type": ("positional",),
    **dict.fromkeys(("num_class_embeds", "class_embed_type", "addition_embed_type", "time_cond_proj_dim"), (None,)),
}
SUPPORTED_SCHEDULER: dict[str, tuple[Any, ...]] = {"rescale_betas_zero_snr": (False,), "timestep_type": ("discrete",)}
LOG_SIGMAS = np.linspace(-7, 7, 2001)


def build_unet(config: Config) -> Any:
    import diffusers

    is_conditional = config.get("_class_name") == "UNet2DConditionModel"
    return (diffusers.UNet2DConditionModel if is_conditional else diffusers.UNet2DModel).from_config(config)


def get_unet_geometry(unet: Any) -> dict[str, Any]:
    """The fields `channels`, `multiple` and `tile` of a diffusers UNet's `PriorSpec`."""
    size = unet.config.sample_size
    tile = None if not size else (size, size) if isinstance(size, int) else tuple(size)
    return {
        "channels": unet.config.in_channels,
        "multiple": 2 ** (len(unet.config.block_out_channels) - 1),
        "tile": tile,
    }


class DiffusersPrior(Prior):
    """A diffusers UNet from its configuration `unet`. A subclass reads the parameterisation from `scheduler`."""

    kind: ClassVar[str]  # in checkpoints
    scheduler_defaults: ClassVar[Config]  # the keys of `scheduler` that the denoiser depends on
    prediction_types: ClassVar[tuple[str, ...]]

    def __init__(self, unet: Config, scheduler: Config) -> None:
        super().__init__()
        self.scheduler: Config = {key: scheduler.get(key, default) for key, default in self.scheduler_defaults.items()}
        self.architecture = {"kind": self.kind, "unet": unet, "scheduler": self.scheduler}
        self.network = build_unet(unet)
        self.spec = PriorSpec(supports_batched_sigma=True, **get_unet_geometry(self.network))

    def run_network(self, *inputs: Tensor) -> Tensor:
        return self.network(*inputs).sample

    def predict(self, x: Tensor, timesteps: Tensor) -> Tensor:
        """The network's output in fp32, for its input x (B, C, H, W) and one timestep or B of them."""
        return self.apply_network(self.to_network(x), timesteps.flatten().expand(len(x))).float()

    def compute_hash(self) -> str:
        return compute_weights_hash(self, json.dumps(self.scheduler))


class FlowPrior(DiffusersPrior):
    """Flow matching: the network predicts the velocity n − x₀ at x_t = (1 − t)·x₀ + t·n, where σ = t/(1 − t).

    With `invert_sigmas`, time and velocity run from noise to data. A scheduler's `shift` only spaces its steps.
    """

    kind, prediction_types = "flow", ("flow_prediction",)
    scheduler_defaults: ClassVar[Config] = {"num_train_timesteps": 1000, "invert_sigmas": False}

    def forward(self, x: Tensor, sigma: BatchScalar) -> Tensor:
        t, x_t = x.new_ones(1) * sigma / (1 + sigma), x / (1 + sigma)
        time, sign = (1 - t, -1) if self.scheduler["invert_sigmas"] else (t, 1)
        return x_t - sign * t * self.predict(x_t, self.scheduler["num_train_timesteps"] * time)[:, : x.shape[1]]


class PreconditionedPrior(DiffusersPrior):
    """EDM (Karras et al. 2022): D = c_skip·x + c_out·F(c_in·x, ln(σ)/4)."""

    kind, prediction_types = "edm", ("epsilon", "v_prediction")
    scheduler_defaults: ClassVar[Config] = {"sigma_data": 0.5, "sigma_max": 80.0, "prediction_type": "epsilon"}

    def __init__(self, unet: Config, scheduler: Config) -> None:
        super().__init__(unet, scheduler)
        # `sigma_max` is where its own sampler starts, not a limit of training. DDPM samplers start at 157.
        self.spec = replace(self.spec, max_sigma=2 * self.scheduler["sigma_max"])

    def forward(self, x: Tensor, sigma: BatchScalar) -> Tensor:
        sigma, data_std = x.new_ones(1) * sigma, self.scheduler["sigma_data"]
        c_in = (sigma**2 + data_std**2).rsqrt()
        c_out = (-1 if self.scheduler["prediction_type"] == "v_prediction" else 1) * sigma * data_std * c_in
        return (data_std * c_in) ** 2 * x + c_out * self.predict(c_in * x, sigma.log() / 4)[:, : x.shape[1]]


class DiffusionPrior(DiffusersPrior):
    """A variance-preserving model (DDPM), with the β schedule that it was trained under."""

    kind, prediction_types = "ddpm", ("epsilon", "v_prediction", "sample")
    scheduler_defaults: ClassVar[Config] = {
        "num_train_timesteps": 1000,
        "beta_start": 1e-4,
        "beta_end": 0.02,
        "beta_schedule": "linear",
        "trained_betas": None,
        "prediction_type": "epsilon",
        "variance_type": "learned_range",
    }

    def __init__(self, unet: Config, scheduler: Config) -> None:
        from diffusers import DDPMScheduler

        super().__init__(unet, scheduler)
        with torch.device("cpu"):
            betas = DDPMScheduler(**self.scheduler).betas.double().numpy()
        self.log_sigmas = np.log(1 / np.cumprod(1 - betas) - 1) / 2
        self._table: Tensor | None = None
        has_extra_channels = self.network.config.out_channels > self.channels  # type: ignore[union-attr]
        self.spec = replace(
            self.spec,
            max_sigma=1.02 * math.exp(self.log_sigmas[-1]),
            training_sigmas=tuple(np.exp(self.log_sigmas).tolist()),
            has_variance=has_extra_channels and self.scheduler["variance_type"] == "learned_range",
        )

    def get_timestep(self, sigma: float) -> float:
        """The continuous time of a noise level, within the range that was trained."""
        last = len(self.log_sigmas) - 1
        start, end = ((last + 1) * self.scheduler[key] for key in ("beta_start", "beta_end"))
        if self.scheduler["beta_schedule"] != "linear" or self.scheduler["trained_betas"] or start >= end:
            return float(np.interp(math.log(sigma), self.log_sigmas, np.arange(last + 1)))
        # The continuous-time limit of a linear schedule, as in the paper.
        return min(
            last, last * (math.sqrt(start**2 + 2 * (end - start) * math.log1p(sigma**2)) - start) / (end - start)
        )

    def _interpolate_timesteps(self, sigmas: Tensor) -> Tensor:
        """From a fine table, so that nothing waits for the device and a schedule can be learned."""
        if self._table is None or self._table.device != sigmas.device:
            with torch.inference_mode(False):
                self._table = sigmas.new_tensor([self.get_timestep(math.exp(level)) for level in LOG_SIGMAS.tolist()])
        position = ((sigmas.log() - LOG_SIGMAS[0]) / (LOG_SIGMAS[1] - LOG_SIGMAS[0])).clamp(0, len(LOG_SIGMAS) - 1.001)
        below = position.detach().nan_to_num().long()
        return self._table[below].lerp(self._table[below + 1], position - below)

    def forward(self, x: Tensor, sigma: BatchScalar, variance: bool = False) -> Tensor:
        if isinstance(sigma, Tensor):
            timesteps = self._interpolate_timesteps(sigma.flatten())
        else:
            timesteps = x.new_full((len(x),), self.get_timestep(sigma))
        scale = (1 + sigma**2) ** -0.5
        output = self.predict(scale * x, timesteps)
        denoised = prediction = output[:, : x.shape[1]]
        match self.scheduler["prediction_type"]:
            case "epsilon":
                denoised = x - sigma * prediction
            case "v_prediction":
                denoised = scale**2 * x - sigma * scale * prediction
        return torch.cat([denoised, output[:, x.shape[1] :]], 1) if variance else denoised


def _choose_parameterisation(source: str, scheduler: Config) -> type[DiffusersPrior]:
    name = scheduler.get("_class_name")
    if name in FLOW_SCHEDULERS or scheduler.get("use_flow_sigmas"):
        return FlowPrior
    if name in EDM_SCHEDULERS:
        return PreconditionedPrior
    if "beta_schedule" in scheduler or scheduler.get("trained_betas"):
        return DiffusionPrior
    raise UserError(f"{source} has scheduler {name}; prior=diffusers supports DDPM, EDM and flow-matching schedulers")


def load_diffusers(path: str | None, prompt: Prompt | None = None, guidance_scale: NonNegative = 7.5) -> Prior:
    """A pipeline saved by diffusers. One with an autoencoder gives a `LatentPrior`.

    Args:
        path: a local directory or a hub id.
        prompt: for a text-conditional pipeline; None for its unconditional model.
        guidance_scale: of classifier-free guidance towards `prompt`; 1 for none.
    """
    if path is None:
        raise UserError("prior=diffusers needs a model; set prior.path to its directory or hub id")
    config_file = find_file(path, "config.json", "unet/config.json", "transformer/config.json")
    prefix = "unet/" if config_file.parent.name == "unet" and config_file.parent != Path(path) else ""
    unet: Config = {"_class_name": None} | read_config(config_file)
    reject_unsupported(path, unet, SUPPORTED_UNET)
    components = read_config(find_file(path, "model_index.json")) if prefix else {}
    autoencoder = next((name for name in ("vae", "vqvae") if name in components), None)
    is_conditional = unet["_class_name"] == "UNet2DConditionModel"
    if prompt and not is_conditional:
        raise UserError(f"{path} takes no text; remove prior.prompt")
    if is_conditional and components.get("text_encoder") != ["transformers", "CLIPTextModel"]:
        raise UserError(f"{path} has a conditional UNet but no CLIPTextModel; use a Stable Diffusion 1 or 2 pipeline")
    if autoencoder is None:
        channels = unet.get("in_channels", 3)
        reject_unsupported(path, unet, {"in_channels": (1, 3), "out_channels": (channels, 2 * channels)})

    scheduler = read_config(find_file(path, "scheduler_config.json", "scheduler/scheduler_config.json"))
    prior_class = _choose_parameterisation(path, scheduler)
    reject_unsupported(path, scheduler, SUPPORTED_SCHEDULER | {"prediction_type": prior_class.prediction_types})
    with build_without_weights(path):
        prior = prior_class(unet, scheduler)
    load_component_weights(prior.network, path, prefix)
    if is_conditional:
        prompts = ["", prompt] if prompt and guidance_scale != 1 else [prompt or ""]
        prior.network = PromptedUNet(prior.network, embed_prompts(path, prompts), guidance_scale)
        prior.spec = replace(prior.spec, pass_count=len(prompts))
        del prior.architecture  # it no longer describes the network, which therefore cannot be fine-tuned
    return prior if autoencoder is None else load_latent_prior(prior, path, autoencoder)
