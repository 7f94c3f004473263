"""Which version of a user's own code a job runs: a hash of its source, and its git commit."""

import ast
import hashlib
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType

from acdc_exp.config.settings import Settings, resolve_target
from acdc_exp.core.files import compute_file_digest

SOURCE_KEY = "_source_"  # in a group of a run's identity
PACKAGE = "acdc_exp"


def is_external(dotted_name: str) -> bool:
    return dotted_name.partition(".")[0] != PACKAGE


def has_external_target(settings: Settings) -> bool:
    return isinstance(target := settings.get("_target_"), str) and is_external(target)


def _list_prefixes(parts: list[str]) -> list[list[str]]:
    return [parts[:length] for length in range(1, len(parts) + 1)]


def _get_target_modules(settings: Settings, group: str) -> list[ModuleType]:
    """The module that `_target_` names and, if that only re-exports the target, the one that defines it."""
    target = resolve_target(settings, group)
    prefixes = map(".".join, _list_prefixes(settings["_target_"].replace(":", ".").split(".")))
    named_module = max(filter(sys.modules.__contains__, prefixes), key=len)
    defining_module = getattr(target, "__module__", None) or named_module
    modules = (sys.modules.get(name) for name in (named_module, defining_module) if is_external(name))
    return [module for module in modules if module and getattr(module, "__file__", None)]


def _is_installed(file: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(file.parts)) or file.is_relative_to(
        sysconfig.get_path("stdlib")
    )


def _find_imported_files(file: Path, import_root: Path) -> Iterator[Path]:
    """The Python files under `import_root` that `file` imports, in functions too."""
    for node in ast.walk(ast.parse(file.read_bytes(), file)):
        if isinstance(node, ast.Import):
            directory, names = import_root, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            directory = file.parents[node.level - 1] if node.level else import_root
            names = [f"{node.module or ''}.{alias.name}" for alias in node.names]
        else:
            continue
        for name in filter(is_external, names):
            for parts in _list_prefixes(name.split(".")):
                path = directory.joinpath(*parts)
                yield from filter(Path.is_file, (path.with_name(f"{path.name}.py"), path / "__init__.py"))


@cache  # A file that is edited during a sweep must not change the hash of the code that is already imported.
def _compute_file_digests(module: ModuleType) -> frozenset[str]:
    """Of the module's file and, unless it is an installed library, of the files that it imports from its own tree."""
    file = Path(str(module.__file__)).absolute()
    files = [file]
    if file.suffix == ".py" and file.is_file() and not _is_installed(file):
        import_root = file.parents[module.__name__.count(".") + (file.name == "__init__.py")]
        for importer in files:  # the list grows
            with suppress(SyntaxError):  # in a file whose import statement is never executed
                files += set(_find_imported_files(importer, import_root)).difference(files)
    return frozenset(compute_file_digest(file) for file in files if file.is_file())


def compute_source_hash(settings: Settings, group: str) -> str:
    """For a group with an external `_target_`. It depends on the files' content, not on their location."""
    digests = {digest for module in _get_target_modules(settings, group) for digest in _compute_file_digests(module)}
    return "sha256:" + hashlib.sha256("".join(sorted(digests)).encode()).hexdigest()


def _read_git_commit(directory: Path) -> str | None:
    command = ["git", "describe", "--always", "--abbrev=64", "--exclude=*", "--dirty"]
    try:
        return subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):  # git is not installed, or there is no repository
        return None


def read_git_commits(groups: dict[str, Settings]) -> dict[str, str]:
    """Of the working directory and of each external `_target_`, with `-dirty` if tracked files have changes."""
    directories = {"working_directory": Path()}
    for group, settings in groups.items():
        for module in _get_target_modules(settings, group)[:1] if has_external_target(settings) else ():
            if not _is_installed(file := Path(str(module.__file__))):
                directories[group] = file.parent
    return {key: commit for key, directory in directories.items() if (commit := _read_git_commit(directory))}
