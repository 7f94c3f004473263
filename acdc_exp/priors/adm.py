"""The paper's FFHQ and ImageNet priors: ADM checkpoints, renamed into diffusers' UNet2DModel."""

from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from acdc_exp.core.symmetries import MIRROR_GROUP
from acdc_exp.core.weights import check_state_dict, download, load_strictly, read_weights
from acdc_exp.priors.diffusion import Config, DiffusionPrior

HEAD_WIDTH = 64
LEVELS = (1, 1, 2, 2, 4, 4)


class Variant(NamedTuple):
    width: int
    blocks: int
    attention_levels: tuple[int, ...]
    hub_file: str


VARIANTS = {
    "ffhq": Variant(128, 1, (4,), "diffusion_ffhq_10m.pt"),
    "imagenet": Variant(256, 2, (3, 4, 5), "diffusion_openai.pt"),
}
RESNET_LAYERS = {
    "norm1": "in_layers.0",
    "conv1": "in_layers.2",
    "time_emb_proj": "emb_layers.1",
    "norm2": "out_layers.0",
    "conv2": "out_layers.3",
    "conv_shortcut": "skip_connection",
}
ATTENTION_LAYERS = {"group_norm": "norm", "to_q": "qkv", "to_k": "qkv", "to_v": "qkv", "to_out.0": "proj_out"}


def unet_config(variant: Variant) -> Config:
    attends = [level in variant.attention_levels for level in range(len(LEVELS))]
    return {
        "sample_size": 256,
        "out_channels": 6,
        "block_out_channels": [variant.width * factor for factor in LEVELS],
        "layers_per_block": variant.blocks,
        "down_block_types": ["AttnDownBlock2D" if on else "ResnetDownsampleBlock2D" for on in attends],
        "up_block_types": ["AttnUpBlock2D" if on else "ResnetUpsampleBlock2D" for on in reversed(attends)],
        "resnet_time_scale_shift": "scale_shift",
        "attention_head_dim": HEAD_WIDTH,
        "attn_norm_num_groups": 32,
        "downsample_type": "resnet",
        "upsample_type": "resnet",
    }


def _get_layer_names(variant: Variant) -> dict[str, str]:
    """The ADM name of each diffusers layer."""
    blocks = {
        f"mid_block.{part}": f"middle_block.{i}" for i, part in enumerate(("resnets.0", "attentions.0", "resnets.1"))
    }
    stride = variant.blocks + 1
    for level in range(len(LEVELS)):
        for block in range(stride):
            for direction, name in (
                ("down", f"input_blocks.{level * stride + block + 1}"),
                ("up", f"output_blocks.{level * stride + block}"),
            ):
                blocks[f"{direction}_blocks.{level}.resnets.{block}"] = f"{name}.0"
                blocks[f"{direction}_blocks.{level}.attentions.{block}"] = f"{name}.1"
        attends = len(LEVELS) - 1 - level in variant.attention_levels
        blocks[f"down_blocks.{level}.downsamplers.0"] = f"input_blocks.{(level + 1) * stride}.0"
        blocks[f"up_blocks.{level}.upsamplers.0"] = f"output_blocks.{(level + 1) * stride - 1}.{1 + attends}"
    return {
        "time_embedding.linear_1": "time_embed.0",
        "time_embedding.linear_2": "time_embed.2",
        "conv_in": "input_blocks.0.0",
        "conv_norm_out": "out.0",
        "conv_out": "out.2",
    } | {
        f"{ours}.{layer}": f"{theirs}.{their_layer}"
        for ours, theirs in blocks.items()
        for layer, their_layer in (RESNET_LAYERS | ATTENTION_LAYERS).items()
    }


def _rename_weights(
    weights: dict[str, Tensor], template: dict[str, Tensor], name: str, source: Path
) -> dict[str, Tensor]:
    layers = _get_layer_names(VARIANTS[name])
    origins, expected = {}, {}
    for key, tensor in template.items():
        layer, kind = key.rsplit(".", 1)
        origins[key] = origin = f"{layers[layer]}.{kind}"
        if ".qkv." in origin:
            tensor = tensor.new_empty(3 * len(tensor), *tensor.shape[1:])
        # ADM's attention projections are 1-D convolutions.
        expected[origin] = tensor[..., None] if ".to_" in key and kind == "weight" else tensor
    check_state_dict(expected, weights, source, name)

    renamed = {}
    for key, origin in origins.items():
        tensor = weights[origin]
        if ".qkv." in origin:  # laid out as (head, q/k/v, width)
            tensor = tensor.unflatten(0, (-1, 3, HEAD_WIDTH))[:, "qkv".index(key.split(".")[-2][-1])]
        renamed[key] = tensor.reshape(template[key].shape)
    return renamed


def load_adm(variant: Literal["ffhq", "imagenet"], path: Path | None = None) -> DiffusionPrior:
    """The ADM checkpoint of `variant` from the file `path`; by default from the hub."""
    if path is None:
        path = download("deepinv/diffunet", VARIANTS[variant].hub_file, "set prior.path to a local copy")
    weights = read_weights(path)
    with torch.device("meta"):
        prior = DiffusionPrior(unet_config(VARIANTS[variant]), {})
    load_strictly(prior.network, _rename_weights(weights, prior.network.state_dict(), variant, path), path, variant)
    if variant == "ffhq":  # trained on aligned faces
        prior.spec = replace(prior.spec, symmetry_group=MIRROR_GROUP)
    return prior
