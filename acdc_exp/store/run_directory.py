"""The run directory: one writer, one identity, and a state in run.json."""

import json
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from omegaconf import OmegaConf

from acdc_exp.config.job import Job
from acdc_exp.config.options import RunOptions
from acdc_exp.config.presets import method_name
from acdc_exp.config.provenance import SOURCE_KEY, has_external_target, read_git_commits
from acdc_exp.config.settings import Settings
from acdc_exp.core.devices import choose_device, choose_precision
from acdc_exp.core.errors import NotApplicable, UserError, get_first_line
from acdc_exp.core.files import TEMPORARY_SUFFIX, write_text
from acdc_exp.core.gpus import claim_gpu
from acdc_exp.store.backups import OverwriteGuard, guard_directory
from acdc_exp.store.manifest import FORMAT_VERSION, read_manifest

PACKAGES = ("acdc_exp", "torch", "diffusers", "piq", "numpy", "pillow", "hydra-core")
RESULTS = (
    "records",
    "restored",
    "samples",
    "state.safetensors",
    "prior.safetensors",
    "schedule.safetensors",
    "figures",
    "trials.csv",
)
OTHER_OUTPUTS = (
    "grid.png",
    "reference.png",
    "measured",
    "truth",
    "compared",
    "spread",
    "stages",
    "exported",
    "uncertainty",
    "kernels",
    "preset.yaml",
    "study.log",
)
OWN_NAMES = (
    *RESULTS,
    *OTHER_OUTPUTS,
    "config.yaml",
    "metrics.csv",
    "history.csv",
    "curves.json",
    "conditions.csv",
    "bounds.csv",
)


def _find_difference(old: Any, new: Any, key: str = "") -> str | None:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        if old != new and key.endswith(f".{SOURCE_KEY}"):
            return f"the source code of {key.removesuffix(SOURCE_KEY)}_target_ has changed"
        return None if old == new else f"{key} was {old}, is now {new}"
    # A different choice explains the differences below it, so names come first.
    names = sorted(old.keys() | new.keys(), key=lambda name: (name not in ("name", "mode", "task", "baseline"), name))
    found = (_find_difference(old.get(name), new.get(name), f"{key}.{name}".lstrip(".")) for name in names)
    return next(filter(None, found), None)


def _escape_interpolations(value: Any) -> Any:
    """Keep OmegaConf from reading text as an interpolation."""
    if isinstance(value, dict):
        return {key: _escape_interpolations(item) for key, item in value.items()}
    return value.replace("${", r"\${") if isinstance(value, str) else value


class RunDirectory:
    def __init__(self, job: Job[RunOptions], path: Path, manifest: Settings, guard: OverwriteGuard) -> None:
        self.job, self.path, self.manifest, self.guard = job, path, manifest, guard

    @property
    def precision(self) -> str:
        return self.manifest["precision"]

    def save(self, **entries: Any) -> None:
        self.manifest |= entries
        write_text(self.path / "run.json", json.dumps(self.manifest, indent=1) + "\n")


def _has_results(path: Path) -> bool:
    return any((path / name).is_file() or ((path / name).is_dir() and any((path / name).iterdir())) for name in RESULTS)


def _read_previous_manifest(path: Path) -> Settings:
    """What the directory holds already. One without results has nothing to lose, and counts as new."""
    if not (path / "run.json").exists():
        for name in OWN_NAMES:
            if (path / name).exists():
                raise UserError(f"{path} holds {name} but is not a run directory; choose another out=")
        return {}
    manifest = read_manifest(path)
    return manifest if _has_results(path) else {}


@contextmanager
def _lock_directory(path: Path) -> Iterator[OverwriteGuard]:
    if path.exists() and not path.is_dir():
        raise UserError(f"out={path} is a file; name a directory")
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / ".lock").acquire(timeout=0)
    except Timeout:
        raise UserError(f"another job is writing to {path}; wait for it, or choose another out=") from None
    with lock, guard_directory(path) as guard:
        yield guard


def describe_job(job: Job[RunOptions], identity: Settings) -> Settings:
    return {
        "format": FORMAT_VERSION,
        "identity": identity,
        "method": method_name(job.groups) if "baseline" in job.groups else None,
        "label": None if (label := job.config.get("label")) is None else str(label),
        "origin": job.origin() if "baseline" in job.groups else None,
        "files": {key: path.name for key, path in job.files("task").items() if key != "path"},
        "prior_file": next((path.name for path in job.files("prior").values()), None),
        "budget": {key: job.given.get(key) for key in ("budget", "nfe")},
        "setting": job.setting(),
        "uses_prior": job.uses_prior,
        "git_commits": read_git_commits(job.groups),
        "versions": {"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
    }


def resolve_hardware(job: Job[RunOptions]) -> tuple[torch.device, str]:
    """The device and the precision. A sweep's workers each claim a GPU, and a resumed run keeps its precision."""
    device = choose_device(job.options.device)
    if job.in_sweep and device.type == "cuda" and device.index is None and torch.cuda.device_count() > 1:
        device = torch.device("cuda", claim_gpu(job.get_output_directory().parent, torch.cuda.device_count())[0])
    if job.options.precision != "auto":
        return device, job.options.precision
    # A user's own denoiser may not tolerate reduced precision. In training, `precision` is that of the new network.
    is_external = job.options.mode != "train" and has_external_target(job.groups.get("prior", {}))
    default = "fp32" if is_external else choose_precision("auto", device)
    return device, _read_previous_manifest(job.get_output_directory()).get("precision") or default


@contextmanager
def open_run(job: Job[RunOptions], device: torch.device, precision: str, weights: str | None) -> Iterator[RunDirectory]:
    """Lock the job's directory, reject one of another identity, and record how the job ends."""
    path = job.get_output_directory()
    current = {"identity": job.identity(), "precision": precision, "weights": weights}
    with _lock_directory(path) as guard:
        previous = _read_previous_manifest(path)
        for key, value in current.items() if previous else ():
            if difference := _find_difference(previous.get(key), value, "" if key == "identity" else key):
                raise UserError(f"{path} holds another run ({difference}); choose another out=")
        for leftover in path.rglob(f".*{TEMPORARY_SUFFIX}"):
            leftover.unlink()

        directory = RunDirectory(job, path, previous | describe_job(job, job.identity()) | current, guard)
        model = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
        directory.save(state="running", reason=None, device=f"{device.type} ({model})")
        write_text(path / "config.yaml", OmegaConf.to_yaml(_escape_interpolations(job.config)))
        try:
            yield directory
        except BaseException as error:
            with suppress(OSError):  # a full disk may be the cause
                directory.save(
                    state="failed" if isinstance(error, Exception) else "interrupted", reason=get_first_line(error)
                )
            raise
        directory.save(state="complete")


@contextmanager
def record_refusal(job: Job[RunOptions]) -> Iterator[None]:
    """In a sweep, a job that cannot start leaves its reason, for the report to show."""
    try:
        yield
    except Exception as error:
        if job.in_sweep:
            with _lock_directory(path := job.get_output_directory()) as guard:
                if not _read_previous_manifest(path):
                    state = "not_applicable" if isinstance(error, NotApplicable) else "failed"
                    manifest = describe_job(job, job.identity(hash_files=False))
                    RunDirectory(job, path, manifest, guard).save(state=state, reason=get_first_line(error))
        raise
