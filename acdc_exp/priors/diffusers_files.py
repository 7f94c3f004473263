"""Reading the files of a diffusers pipeline, from a directory or the Hugging Face hub."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from acdc_exp.core.errors import UserError, get_first_line
from acdc_exp.core.weights import download_first, load_strictly, read_weights

Config = dict[str, Any]
# Early diffusers checkpoints, CIFAR-10's among them, name their attention layers differently.
OLD_ATTENTION = {".query.": ".to_q.", ".key.": ".to_k.", ".value.": ".to_v.", ".proj_attn.": ".to_out.0."}
# What follows "diffusion_pytorch_model." in the name of a weight file or of an index of shards, in order of preference.
WEIGHT_SUFFIXES = [
    suffix
    for variant in ("", "fp16.", "bf16.")
    for extension in ("safetensors", "bin")
    for suffix in (f"{variant}{extension}", f"{extension}.index.{variant}json")
]


def find_file(source: str, *names: str) -> Path:
    """The first of `names` in `source`, a local directory or a hub id."""
    if not Path(source).is_dir():
        return download_first(source, names, "set prior.path to a diffusers directory")
    for name in names:
        if Path(source, name).is_file():
            return Path(source, name)
    raise UserError(f"{source} has no {' or '.join(names)}; set prior.path to a directory that diffusers saved")


def read_config(path: Path) -> Config:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is not a JSON configuration: {get_first_line(error)}") from error


def reject_unsupported(source: str, config: Config, supported: Mapping[str, tuple[Any, ...]]) -> None:
    """Raise if `config` has a key of `supported` with another value than those listed."""
    for key, values in supported.items():
        if key in config and config[key] not in values:
            raise UserError(
                f"{source} has {key}={config[key]}; prior=diffusers supports only {key}={' or '.join(map(str, values))}"
            )


@contextmanager
def build_without_weights(source: str) -> Iterator[None]:
    """Build modules on the meta device. A configuration that diffusers rejects becomes a `UserError`."""
    try:
        with torch.device("meta"):
            yield
    except (NotImplementedError, ValueError) as error:
        raise UserError(f"cannot build {source}: {get_first_line(error)}") from error


def _read_shards(source: str, prefix: str) -> dict[str, Tensor]:
    file = find_file(source, *(f"{prefix}diffusion_pytorch_model.{suffix}" for suffix in WEIGHT_SUFFIXES))
    if file.suffix != ".json":
        return read_weights(file)
    weight_map = read_config(file).get("weight_map")
    if not isinstance(weight_map, dict) or any(Path(str(name)).name != name for name in weight_map.values()):
        raise UserError(f"{file} has no weight_map from tensor names to files in its directory; get the file again")
    shards = (read_weights(find_file(source, prefix + name)) for name in sorted(set(weight_map.values())))
    return {key: tensor for shard in shards for key, tensor in shard.items()}


def load_component_weights(network: nn.Module, source: str, prefix: str) -> None:
    """Load `network` strictly from one file or from shards. `prefix` is its subdirectory with a slash, or empty."""
    weights = _read_shards(source, prefix)
    for old, new in OLD_ATTENTION.items():
        weights = {key.replace(old, new): value for key, value in weights.items()}
    load_strictly(network, weights, source, f"configured {prefix.rstrip('/')}".strip())
