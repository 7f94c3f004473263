"""The errors that users see as one line."""

from collections.abc import Iterator
from contextlib import contextmanager

# PyTorch reports a failed allocation on the CPU as a plain RuntimeError.
ALLOCATION_FAILURES = ("DefaultCPUAllocator", "std::bad_alloc", "Cannot allocate memory")


class UserError(Exception):
    """Invalid settings or input. Its message names the cause and the fix."""


class NotApplicable(UserError):
    """The method cannot solve the task. A sweep records this and does not count it as a failure."""


class Unreadable(UserError):
    """A file is damaged, or of a kind that cannot be decoded here."""


class Diverged(UserError):
    """The solver diverged."""


class OutOfMemory(UserError):
    """An allocation in CPU memory failed."""


def get_first_line(error: BaseException) -> str:
    """The first line of an exception's message, and the second if the first ends in a colon."""
    first, *others = str(error).strip().splitlines() or [type(error).__name__]
    return f"{first} {others[0].strip()}" if first.endswith(":") and others else first


def _is_allocation_failure(error: BaseException | None) -> bool:
    """Causes count too, because errors of decoders and of users' operators arrive wrapped in a UserError."""
    if error is None:
        return False
    is_pytorch_failure = isinstance(error, RuntimeError) and any(text in str(error) for text in ALLOCATION_FAILURES)
    return isinstance(error, MemoryError) or is_pytorch_failure or _is_allocation_failure(error.__cause__)


@contextmanager
def translate_out_of_memory() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not _is_allocation_failure(error):
            raise
        raise OutOfMemory("out of CPU memory; use smaller images or batches, or free some memory") from error


def prefix_with_name(name: str, error: BaseException) -> str:
    return str(error) if name in str(error) else f"{name}: {error}"
