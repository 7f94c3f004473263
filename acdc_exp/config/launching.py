"""What a sweep needs beyond Hydra's launchers: local job slots, causes of failures, and cancellation."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar

from filelock import FileLock, Timeout
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

GPUS, SAVED_GPUS = "CUDA_VISIBLE_DEVICES", "ACDC_VISIBLE_DEVICES"
SWEPT_KEYS = "ACDC_SWEPT_KEYS"  # an environment variable, so that the workers of every launcher inherit it
FAILURES = "failures.txt"


class Sweep(Callback):
    """Records the sweep's directory for the launching process, and the swept keys for its jobs."""

    directory: ClassVar[Path | None] = None
    uses_submitit: ClassVar[bool] = False

    def on_multirun_start(self, config: DictConfig, **others: Any) -> None:
        Sweep.directory, Sweep.uses_submitit = (
            Path(config.hydra.sweep.dir),
            "submitit" in config.hydra.launcher._target_,
        )
        os.environ[SAVED_GPUS] = os.environ.get(GPUS, "all")
        axes = [f"{key}={value}" for key, value in (config.hydra.sweeper.get("params") or {}).items()]
        overrides = OverridesParser.create().parse_overrides([*axes, *config.hydra.overrides.task])
        os.environ[SWEPT_KEYS] = " ".join(item.get_key_element() for item in overrides if item.is_sweep_override())

    @classmethod
    def unseen_failures(cls) -> str:
        """submitit keeps its jobs' output in log files."""
        file = cls.directory / FAILURES if cls.directory and cls.uses_submitit else None
        return file.read_text("utf-8") if file and file.is_file() else ""

    @classmethod
    def cancel(cls) -> None:
        """Slurm's jobs outlive the command that sent them. submitit names each one's script after it."""
        scripts = cls.directory.glob(".submitit/**/*_submission.sh") if cls.directory else ()
        if (jobs := sorted({script.name.partition("_")[0] for script in scripts})) and shutil.which("scancel"):
            subprocess.run(["scancel", *jobs], check=False)


def get_swept_overrides() -> list[str]:
    """The `key=value` overrides of the running job that its sweep varies."""
    overrides = HydraConfig.get().overrides.task if HydraConfig.initialized() else []
    return [override for override in overrides if override.partition("=")[0] in os.environ.get(SWEPT_KEYS, "").split()]


def get_sweep_name() -> str | None:
    """The name of Hydra's directory for the running sweep, which is its start time."""
    return Path(HydraConfig.get().sweep.dir).name if HydraConfig.initialized() else None


def note_failure(directory: Path, line: str) -> None:
    with suppress(OSError), (directory / FAILURES).open("a", encoding="utf-8", errors="backslashreplace") as file:
        file.write(line + "\n")


@contextmanager
def acquire_job_slot(directory: Path, jobs: int) -> Iterator[None]:
    """submitit's local executor starts every job at once and hides the GPUs. This comes before PyTorch is imported."""
    if os.environ.get("SUBMITIT_EXECUTOR") != "local":
        yield
        return
    if (visible := os.environ.get(SAVED_GPUS, "all")) == "all":
        os.environ.pop(GPUS, None)
    else:
        os.environ[GPUS] = visible
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    os.environ.setdefault("OMP_NUM_THREADS", str(max(cores // jobs, 1)))
    while True:
        for slot in range(jobs):
            try:
                lock = FileLock(directory / f".slot-{slot}.lock").acquire(timeout=0)
            except Timeout:
                continue
            with lock:
                yield
            return
        time.sleep(0.5)
