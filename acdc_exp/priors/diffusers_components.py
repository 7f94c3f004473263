"""The components of a diffusers pipeline beside its UNet: the autoencoder and the text conditioning."""

from types import SimpleNamespace
from typing import Any, cast

import torch
from torch import Tensor, nn

from acdc_exp.core.errors import UserError, get_first_line
from acdc_exp.priors.base import Prior
from acdc_exp.priors.diffusers_files import (
    Config,
    build_without_weights,
    find_file,
    load_component_weights,
    read_config,
    reject_unsupported,
)
from acdc_exp.priors.latent import LatentPrior

# For a configuration without `scaling_factor`. The original VQ models were trained on unscaled latents,
# although diffusers applies 0.18215 to them too.
SCALING_FACTORS = {"AutoencoderKL": 0.18215, "VQModel": 1.0}
SUPPORTED_AUTOENCODER = {"_class_name": tuple(SCALING_FACTORS), "shift_factor": (None, 0), "latents_mean": (None,)}
WEIGHT_FILES = (("model", "safetensors"), ("pytorch_model", "bin"))


class DiffusersAutoencoder(nn.Module):
    """An AutoencoderKL, which encodes to its posterior mean, or a VQModel, which quantises as it decodes."""

    scaling_factor: Tensor

    def __init__(self, model: Any, scaling_factor: float) -> None:
        super().__init__()
        self.model = model
        self.register_buffer("scaling_factor", torch.tensor(scaling_factor))

    def encode(self, x: Tensor) -> Tensor:
        (code,) = self.model.encode(x, return_dict=False)
        return self.scaling_factor * (code if isinstance(code, Tensor) else code.mode())

    def decode(self, z: Tensor) -> Tensor:
        return self.model.decode(z / self.scaling_factor).sample


def load_latent_prior(denoiser: Prior, source: str, component: str) -> LatentPrior:
    """`denoiser` with the autoencoder in the subdirectory `component` of the pipeline at `source`."""
    import diffusers

    config: Config = {"_class_name": None} | read_config(find_file(source, f"{component}/config.json"))
    reject_unsupported(source, config, SUPPORTED_AUTOENCODER)
    with build_without_weights(source):
        model = getattr(diffusers, config["_class_name"]).from_config(config)
    if (channels := model.config.get("vq_embed_dim") or model.config.latent_channels) != denoiser.channels:
        raise UserError(
            f"{source} has in_channels={denoiser.channels} for latents of {channels} channels; "
            "use a pipeline whose UNet takes no mask or image"
        )
    load_component_weights(model, source, f"{component}/")
    autoencoder = DiffusersAutoencoder(
        model, float(config.get("scaling_factor", SCALING_FACTORS[config["_class_name"]]))
    )
    return LatentPrior(denoiser, autoencoder, model.config.in_channels, 2 ** (len(model.config.block_out_channels) - 1))


class PromptedUNet(nn.Module):
    """A UNet2DConditionModel with fixed text `embeddings` (1 or 2, tokens, width).

    With two, the first is the empty prompt's, and classifier-free guidance extrapolates from it to the second.
    """

    embeddings: Tensor
    guidance_scale: Tensor  # a buffer, so that the weights hash covers it

    def __init__(self, unet: nn.Module, embeddings: Tensor, guidance_scale: float) -> None:
        super().__init__()
        self.unet = unet
        self.register_buffer("guidance_scale", torch.tensor(guidance_scale if len(embeddings) > 1 else 1.0))
        self.register_buffer("embeddings", embeddings)

    def forward(self, z: Tensor, timesteps: Tensor) -> SimpleNamespace:
        outputs = [self.unet(z, timesteps, text.expand(len(z), -1, -1)).sample.float() for text in self.embeddings]
        return SimpleNamespace(sample=outputs[0].lerp(outputs[-1], self.guidance_scale.float()))


@torch.no_grad()
def embed_prompts(source: str, prompts: list[str]) -> Tensor:
    """The CLIP embeddings (prompts, tokens, width) from the text encoder of the pipeline at `source`."""
    try:
        import transformers
    except ImportError as error:
        raise UserError(f"{source} has a text encoder; run pip install 'acdc_exp[transformers]'") from error

    names = (
        f"text_encoder/{stem}{variant}.{extension}" for variant in ("", ".fp16") for stem, extension in WEIGHT_FILES
    )
    variant = "fp16" if ".fp16." in find_file(source, *names).name else None
    find_file(source, "tokenizer/tokenizer.json", "tokenizer/vocab.json")  # or transformers uses an empty vocabulary
    try:
        tokenizer = transformers.CLIPTokenizer.from_pretrained(source, subfolder="tokenizer")
        options = {"subfolder": "text_encoder", "variant": variant, "output_loading_info": True}
        encoder, report = cast(Any, transformers.CLIPTextModel).from_pretrained(source, **options)
    except Exception as error:  # transformers raises its own, the hub's, safetensors' and OS errors
        raise UserError(f"cannot load the text encoder of {source}: {get_first_line(error)}") from error
    if missing := sorted(report["missing_keys"]):
        raise UserError(f"the text encoder of {source} lacks {len(missing)} tensors (first: {missing[0]})")
    length = encoder.config.max_position_embeddings
    tokens = tokenizer(prompts, padding="max_length", max_length=length).input_ids
    if (count := max(map(len, tokens))) > length:
        raise UserError(f"prior.prompt has {count} tokens, but the text encoder takes {length}; shorten it")
    return encoder.float()(torch.tensor(tokens)).last_hidden_state
