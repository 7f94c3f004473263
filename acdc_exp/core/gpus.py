"""One GPU for each worker of a sweep."""

import os
import socket
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout


@cache
def claim_gpu(sweep_directory: Path, count: int) -> tuple[int, BaseFileLock | None]:
    """The first GPU that no other process holds. The cache keeps the lock for as long as this one lives."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").replace(",", "-").replace("/", "-")[:100]
    for index in range(count):
        lock = FileLock(sweep_directory / f".gpu-{socket.gethostname()}-{visible}-{index}.lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            continue
        return index, lock
    return os.getpid() % count, None
