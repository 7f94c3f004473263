"""Our own checkpoints: safetensors files that carry their architecture and a format version."""

import json
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from acdc_exp.core.errors import UserError, get_first_line
from acdc_exp.core.files import write_atomically
from acdc_exp.core.weights import load_strictly, read_weights
from acdc_exp.priors.base import Prior
from acdc_exp.priors.diffusion import DiffusionPrior, FlowPrior, PreconditionedPrior
from acdc_exp.priors.edm import CompactPrior, UNetPrior
from acdc_exp.priors.potential import PotentialPrior
from acdc_exp.priors.schedule_network import ScheduleNetwork
from acdc_exp.priors.spec import PriorSpec

CHECKPOINT_FORMAT = 3  # format 1 has no schedule network, and format 2 no input for JPEG
RENAMED = {"policy": "schedule_network", "cue": "solver_branch", "briefing": "solver_features"}  # since format 2
PRIOR_FILE = "prior.safetensors"
SCHEDULE_FILE = "schedule.safetensors"
SCHEDULE_DIRECTORY = Path(__file__).with_name("schedules")  # plain.safetensors, and others by their prior's hash
COMPACT_WEIGHTS = Path(__file__).with_name("compact.safetensors")
# A fixed table, so that a checkpoint cannot name code to run.
KINDS: dict[str, Callable[..., Prior]] = {
    "compact": CompactPrior,
    "unet": UNetPrior,
    "ddpm": DiffusionPrior,
    "edm": PreconditionedPrior,
    "flow": FlowPrior,
    "potential": PotentialPrior,
}


def write_checkpoint(path: Path, tensors: Mapping[str, Tensor], details: Mapping[str, Any]) -> None:
    metadata = {"acdc_exp": json.dumps({"format": CHECKPOINT_FORMAT, **details})}
    with write_atomically(path) as file:
        file.write(
            safetensors.torch.save({key: value.detach().cpu().contiguous() for key, value in tensors.items()}, metadata)
        )


def _migrate_name(name: str) -> str:
    return ".".join(RENAMED.get(part, part) for part in name.split("."))


def read_checkpoint(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    tensors = read_weights(path)
    try:
        with safetensors.safe_open(path, "pt") as file:
            details = json.loads(file.metadata()["acdc_exp"])
        newer = details["format"] > CHECKPOINT_FORMAT
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} was not made by mode=train; choose the prior= that matches it") from error
    if newer:
        raise UserError(f"{path} has checkpoint format {details['format']}; upgrade acdc_exp to open it")
    if "architecture" in details:
        details["architecture"] = {_migrate_name(key): value for key, value in details["architecture"].items()}
    return {_migrate_name(key): tensor for key, tensor in tensors.items()}, details


def save_prior(path: Path, prior: Prior, training: Mapping[str, Any]) -> None:
    weights = {key: value.half() for key, value in prior.network.state_dict().items()}
    write_checkpoint(
        path,
        weights | _get_schedule_tensors(prior.schedule_network),
        {"architecture": prior.architecture, "training": training},
    )


def save_schedule_network(path: Path, network: ScheduleNetwork, training: Mapping[str, Any]) -> None:
    write_checkpoint(path, _get_schedule_tensors(network), {"training": training})


def _get_schedule_tensors(network: ScheduleNetwork | None) -> dict[str, Tensor]:
    return {} if network is None else network.state_dict(prefix="schedule_network.")


def _pop_schedule_network(weights: dict[str, Tensor], file: Path) -> ScheduleNetwork | None:
    tensors = {
        key.removeprefix("schedule_network."): weights.pop(key)
        for key in list(weights)
        if key.startswith("schedule_network.")
    }
    if not tensors:
        return None
    with torch.device("meta"):
        network = ScheduleNetwork()
    load_strictly(network, tensors, file, "schedule's")
    return network


@lru_cache(maxsize=8)
def _read_schedule_network(file: Path, modified: int, device: torch.device) -> ScheduleNetwork:
    with torch.inference_mode(False):
        if (network := _pop_schedule_network(read_checkpoint(file)[0], file)) is None:
            raise UserError(f"{file} holds no schedule; learn one with mode=train network=frozen")
        return network.to(device)


def load_schedule_network(spec: PriorSpec, path: Path | None, device: torch.device) -> ScheduleNetwork:
    """The one at `path`; or the prior's own; or else one that was learned for a plain denoiser."""
    if path is None and spec.schedule_network is not None:
        return spec.schedule_network
    if path is None:
        files = [
            SCHEDULE_DIRECTORY / f"{str(spec.weights_hash)[:12]}.safetensors",
            SCHEDULE_DIRECTORY / "plain.safetensors",
        ]
    else:
        files = [path, path / SCHEDULE_FILE, path / PRIOR_FILE]
    if (file := next(filter(Path.is_file, files), None)) is None:
        raise UserError(f"schedule.path={path} holds no schedule; give a run directory of mode=train")
    return _read_schedule_network(file, file.stat().st_mtime_ns, device)


def load_trained(path: Path | None = None) -> Prior:
    """A prior made by mode=train, from its run directory or file; by default the bundled `compact`."""
    file = COMPACT_WEIGHTS if path is None else path / PRIOR_FILE if path.is_dir() else path
    weights, details = read_checkpoint(file)
    try:
        architecture = dict(details["architecture"])
        with torch.device("meta"):
            prior = KINDS[architecture.pop("kind")](**architecture)
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{file} describes no known network ({get_first_line(error)}); use a run's {PRIOR_FILE}"
        ) from error
    prior.schedule_network = _pop_schedule_network(weights, file)
    load_strictly(prior.network, weights, file, "described")
    return prior
