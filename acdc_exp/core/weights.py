"""Finding, reading and strictly loading network weights."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import safetensors.torch
import torch
from torch import Tensor, nn

from acdc_exp.core.errors import UserError, get_first_line

Network = TypeVar("Network", bound=torch.nn.Module)


def is_cached(repo: str, filename: str) -> bool:
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # not a hub id
        return isinstance(try_to_load_from_cache(repo, filename), str)
    return False


def download(repo: str, filename: str, hint: str) -> Path:
    """The cached path of a file on the Hugging Face hub. `hint` ends the message of a failure."""
    return download_first(repo, [filename], hint)


def download_first(repo: str, filenames: Sequence[str], hint: str) -> Path:
    """The first of `filenames` that the Hugging Face hub has. A cached one is preferred, and needs no network."""
    from huggingface_hub import errors, hf_hub_download

    failures: list[Exception] = []
    for filename in sorted(filenames, key=lambda filename: not is_cached(repo, filename)):
        try:
            return Path(hf_hub_download(repo, filename, local_files_only=is_cached(repo, filename)))
        except Exception as failure:  # the hub client raises its own, its HTTP library's and OS errors
            failures.append(failure)
            if not isinstance(failure, errors.EntryNotFoundError):
                break
    # A missing alternative must not hide the reason for which another file failed.
    error = next(
        (error for error in failures[::-1] if not isinstance(error, errors.RemoteEntryNotFoundError)), failures[0]
    )
    causes = {
        errors.GatedRepoError: "it is gated: accept its terms on the hub and run `hf auth login`",
        errors.RepositoryNotFoundError: "there is no such model, or it is private: check the name",
        errors.RemoteEntryNotFoundError: "it has no such file: check the name",
        errors.HFValidationError: "that is neither a directory nor a hub id: check it",
        errors.LocalEntryNotFoundError: "the hub cannot be reached: go online once, with HF_HUB_OFFLINE unset",
    }
    cause = next(
        (text for kind, text in causes.items() if isinstance(error, kind)), f"{get_first_line(error)}: try again"
    )
    attempted = " or ".join(filenames[: len(failures)])
    raise UserError(f"cannot download {attempted} from {repo}; {cause}, or {hint}") from error


def read_weights(path: Path) -> dict[str, Tensor]:
    """The tensors of a safetensors or PyTorch file. Pickled code is refused, never run."""
    if not path.is_file():
        raise UserError(f"there is no checkpoint file at {path}; check the path")
    try:
        if path.suffix == ".safetensors":
            weights = safetensors.torch.load_file(path)
        else:
            weights = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise anything
        raise UserError(
            f"{path} is damaged or holds more than tensors ({type(error).__name__}); get the file again"
        ) from error
    if not isinstance(weights, Mapping) or not all(isinstance(value, Tensor) for value in weights.values()):
        raise UserError(f"{path} is not a flat dictionary of tensors; save the network's state_dict()")
    return dict(weights)


def check_state_dict(expected: Mapping[str, Tensor], provided: Mapping[str, Tensor], source: object, name: str) -> None:
    """Raise unless `provided`, read from `source`, has finite tensors of exactly the `expected` names and shapes."""
    mismatches = {
        "missing": [key for key in expected if key not in provided],
        "unexpected": [key for key in provided if key not in expected],
        "of another shape": [key for key in provided if key in expected and provided[key].shape != expected[key].shape],
        "not finite": [key for key, value in provided.items() if not value.isfinite().all()],
    }
    found = [f"{len(keys)} {kind} (first: {keys[0]})" for kind, keys in mismatches.items() if keys]
    if found:
        raise UserError(f"{source} does not hold the {name} network; its tensors: {', '.join(found)}")


def load_strictly(network: nn.Module, weights: Mapping[str, Tensor], source: object, name: str) -> None:
    """Give `network`, which may be on the meta device, exactly these weights in fp32, and freeze it."""
    check_state_dict(network.state_dict(), weights, source, name)
    try:
        tensors = {key: value.float() if value.is_floating_point() else value for key, value in weights.items()}
        network.load_state_dict(tensors, assign=True)
    except RuntimeError as error:
        raise UserError(f"cannot load {source}: {get_first_line(error)}") from error
    network.requires_grad_(False).eval()


def compute_weights_hash(network: nn.Module, description: str = "") -> str:
    """A hash of the weights' values, whatever file they came from."""
    digest = hashlib.sha256(description.encode())
    for tensor in network.state_dict().values():
        digest.update(tensor.detach().float().cpu().contiguous().numpy().data)
    return digest.hexdigest()


def load_bundled_network(make: Callable[[], Network], file: Path, name: str) -> Network:
    """A network bundled with the package. It is cached, so its weights must serve outside inference mode too."""
    with torch.device("meta"):
        network = make()
    with torch.inference_mode(False):
        load_strictly(network, read_weights(file), file, name)
    return network
