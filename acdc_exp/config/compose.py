"""The settings that a command line would give, for the Python API, experiments and tests."""

import copy
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig, OmegaConf

from acdc_exp.config.settings import Settings, resolve_task_tables
from acdc_exp.core.errors import UserError

_PACKAGE = Path(__file__).resolve().parent.parent
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
_HYDRA_LOCK = threading.Lock()
# ${skimage:NAME} is the path of one of scikit-image's photographs.
OmegaConf.register_new_resolver("skimage", lambda name: str(files("skimage") / "data" / name), replace=True)


def _find_first_image(directory: str) -> str:
    """${first_image:DIRECTORY}: the first file of a dataset in that directory, which a dry run may not have yet."""
    from acdc_exp.data import datasets  # --help need not wait for PyTorch

    return str(datasets.folder(Path(directory))[0].content) if Path(directory).is_dir() else directory


OmegaConf.register_new_resolver("first_image", _find_first_image, replace=True)


def _compose_unresolved(overrides: tuple[str, ...]) -> DictConfig:
    with _HYDRA_LOCK:
        caller_state = GlobalHydra.instance()  # the caller may be a Hydra application itself
        GlobalHydra.set_instance(copy.copy(caller_state))
        GlobalHydra.instance().clear()
        try:
            with initialize_config_dir(str(CONF), version_base="1.3"):
                return compose("config", list(overrides))
        finally:
            GlobalHydra.set_instance(caller_state)


@lru_cache(maxsize=64)
def _compose_resolved(overrides: tuple[str, ...]) -> Any:
    return OmegaConf.to_container(_compose_unresolved(overrides), resolve=True, throw_on_missing=True)


@cache
def _read_option(group: str, name: str) -> Any:
    """The content of conf/GROUP/NAME.yaml, or None unless it sets only its own group. Far faster than composing."""
    file = CONF / group / f"{name}.yaml"
    if not file.is_file() or re.search(r"@package|^defaults:", file.read_text("utf-8"), re.MULTILINE):
        return None
    return OmegaConf.to_container(OmegaConf.load(file))


def list_keys(overrides: Iterable[str]) -> list[str]:
    return [re.split("[=@]", override.lstrip("+"))[0] for override in overrides]


def compose_config(overrides: Iterable[str] = ()) -> Settings:
    overrides = tuple(overrides)
    return copy.deepcopy(_compose_resolved(overrides)) | {"typed": list_keys(overrides)}


def list_choices(group: str) -> list[str]:
    return sorted(file.stem for file in (CONF / group).glob("*.yaml"))


def compose_groups(**names: str | None) -> Settings:
    """The settings with these choices of groups; None leaves the default."""
    for group, name in names.items():
        if name not in (None, *list_choices(group)):
            raise UserError(f"{group}={name} does not exist; choose from {', '.join(list_choices(group))}")
    return compose_config(f"{group}={name}" for group, name in names.items() if name is not None)


def load_default_settings(group: str, name: str, task: str, *others: str) -> Settings:
    """What `group=name` gives for a task (or else a prior), at the paper's sizes."""
    option = None if group == "task" else _read_option(group, name)  # config.yaml adds keys to every task
    is_complete = option is not None and "${" not in str(option)
    return resolve_task_tables(
        copy.deepcopy(option) if is_complete else compose_groups(**{group: name})[group], task, *others
    )


def _expand_sweep(overrides: Sequence[str]) -> Iterator[dict[str, str]]:
    """The key and the value of each job's overrides, in the order of Hydra's sweeper."""
    axes = {
        override.get_key_element(): list(override.sweep_string_iterator())
        if override.is_sweep_override()
        else [override.get_value_element_as_str()]
        for override in OverridesParser.create().parse_overrides(list(overrides))
    }
    return (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))


def compose_sweep(file: Path, overrides: Sequence[str]) -> Iterator[Settings]:
    """The settings of each job of the sweep file DIRECTORY/SCALE/NAME.yaml, with `overrides` from the command line.

    Composing takes Hydra 0.2 s. So jobs that differ only in the choice of a group that nothing else modifies share
    one composition, in which that group is replaced.
    """
    sweep: Any = OmegaConf.load(file)
    prefix = f"hydra.searchpath=['file://{file.resolve().parents[1]}']", f"+{file.parent.name}={file.stem}"
    jobs = list(_expand_sweep([*(f"{key}={value}" for key, value in sweep.hydra.sweeper.params.items()), *overrides]))
    compose_job = cache(lambda *items: _compose_unresolved((*prefix, *map("=".join, items))))
    shared_keys: Any = OmegaConf.to_container(OmegaConf.load(CONF / "config.yaml"))

    def read_group(group: str, name: str) -> Settings | None:
        option = _read_option(group, name)
        return option and shared_keys.get(group, {}) | option

    first: Any = OmegaConf.to_container(compose_job(*jobs[0].items()))
    replaceable = [
        group
        for group in jobs[0].keys() & {"task", "baseline", "denoiser"}
        if first[group] == read_group(group, jobs[0][group])
        and all(read_group(group, job[group]) for job in jobs)
        and not any(key.lstrip("+").startswith(f"{group}.") for key in jobs[0])
    ]
    for job in jobs:
        config = compose_job(*(job | {group: jobs[0][group] for group in replaceable}).items())
        for group in replaceable:
            config[group] = read_group(group, job[group])
        settings: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
        yield settings | {"typed": list_keys([prefix[1], *job])}


def make_text_override(key: str, text: object) -> str:
    """`key=text`, quoted so that Hydra reads any text as it stands."""
    literal = str(text).replace("${", r"\${")
    return f"{key}={QuotedString(literal, Quote.double).with_quotes()}"
