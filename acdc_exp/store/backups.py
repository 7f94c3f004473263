"""Keeping files in an output directory that another program has written or changed."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from acdc_exp.core.display import print_message
from acdc_exp.core.files import compute_file_digest, replace_hook

DIGEST_LOG = ".written"
BACKUP_DIRECTORY = "backup"
INTERNAL_STATE = ("run.json", "records", "state.safetensors")  # rewritten often, and not for editing


class OverwriteGuard:
    """Logs the SHA-256 of each file written in `directory`, and moves any other content out of a write's way."""

    def __init__(self, directory: Path) -> None:
        self.directory, self.log_file = directory, directory / DIGEST_LOG
        self.digests = set(self.log_file.read_text("latin-1").split()) if self.log_file.exists() else set()

    def is_unmodified(self, path: Path) -> bool:
        return compute_file_digest(path) in self.digests

    def prepare_replacement(self, path: Path, replacement: Path | None) -> None:
        """Call this before `path` is replaced by the file `replacement`, or is deleted if that is None."""
        if not path.is_relative_to(self.directory) or path.relative_to(self.directory).parts[0] in INTERNAL_STATE:
            return
        if replacement is not None and (digest := compute_file_digest(replacement)) not in self.digests:
            with self.log_file.open("a") as log:
                log.write(f"\n{digest}")  # the leading newline ends an entry that a full disk has truncated
            self.digests.add(digest)
        if path.is_file() and not self.is_unmodified(path):
            self._move_to_backup(path)

    def _move_to_backup(self, path: Path) -> None:
        first = self.directory / BACKUP_DIRECTORY / path.relative_to(self.directory)
        candidates = (first.with_stem(f"{path.stem}-{number}") if number > 1 else first for number in count(1))
        backup = next(candidate for candidate in candidates if not candidate.exists())
        backup.parent.mkdir(parents=True, exist_ok=True)
        path.rename(backup)
        print_message(f"note: {path} is not recorded as written by acdc_exp, so it was moved to {backup}", stderr=True)


@contextmanager
def guard_directory(directory: Path) -> Iterator[OverwriteGuard]:
    """Apply an `OverwriteGuard` to every call of `atomically` and `remove_file` in the block."""
    guard = OverwriteGuard(directory)
    token = replace_hook.set(guard.prepare_replacement)
    try:
        yield guard
    finally:
        replace_hook.reset(token)
