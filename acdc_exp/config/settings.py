"""From plain configuration values to checked objects, without Hydra."""

import inspect
import os
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeVar, get_args

import pydantic

from acdc_exp.core.constraints import PositiveInt
from acdc_exp.core.errors import UserError, get_first_line

Settings = dict[str, Any]
Part = TypeVar("Part")


def without(settings: Settings, *keys: str) -> Settings:
    return {key: value for key, value in settings.items() if key not in keys}


def flatten_settings(settings: Mapping[str, Any], prefix: str = "") -> Settings:
    flat: Settings = {}
    for key, value in settings.items():
        flat |= flatten_settings(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def resolve_task_tables(value: Any, task: str, *others: str) -> Any:
    """Replace each table `{default: …, TASK: …}` by its entry for `task`, or else for the first of the `others`."""
    if not isinstance(value, Mapping):
        return value
    if "default" in value:
        key = next((name for name in (task, *others) if name in value), "default")
        return resolve_task_tables(value[key], task, *others)
    return {key: resolve_task_tables(item, task, *others) for key, item in value.items()}


def resolve_target(settings: Settings, group: str) -> Callable[..., Any]:
    """The `_target_` is a dotted name, or from Python the callable itself."""
    try:
        return target if callable(target := settings["_target_"]) else resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"cannot import {group}._target_={settings['_target_']}: {get_first_line(error)}") from error


def get_parameters(target: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(target, eval_str=True).parameters
    except NameError:  # annotations that only a type checker can see
        return inspect.signature(target).parameters


def _get_annotation(parameter: inspect.Parameter | None) -> Any:
    unknown = parameter is None or parameter.annotation is parameter.empty or isinstance(parameter.annotation, str)
    return Any if parameter is None or unknown else parameter.annotation


def find_setting_files(target: Callable[..., Any], values: Settings) -> dict[str, Path]:
    """The settings that name files: those annotated with Path, and any free text that is the path of one."""
    accepted, files = get_parameters(target), {}
    for key, value in without(values, "name", "_target_").items():
        kinds = {(kind := _get_annotation(accepted.get(key))), *get_args(kind)}
        if isinstance(value, str | Path) or (isinstance(value, int | float) and PositiveInt not in kinds):
            path = Path(str(value)).expanduser() if str(value).startswith("~/") else Path(str(value))
            if Path in kinds or (kinds & {str, Any} and isinstance(value, str) and value and os.access(path, os.F_OK)):
                files[key] = path.resolve()
    return files


@lru_cache(maxsize=64)
def _build_model(annotations: tuple[tuple[str, Any], ...]) -> type[pydantic.BaseModel]:
    fields: dict[str, Any] = {key: (annotation, ...) for key, annotation in annotations}
    config = pydantic.ConfigDict(arbitrary_types_allowed=True, extra="forbid", protected_namespaces=())
    return pydantic.create_model("Settings", __config__=config, **fields)


def validate_settings(target: Callable[..., Any], values: Settings, group: str) -> Settings:
    """`values` as arguments of `target`, converted to its annotations and within their ranges."""
    prefix = f"{group}." if group else ""
    accepted = get_parameters(target)
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
        for key in values.keys() - accepted.keys():
            raise UserError(f"{prefix}{key} is not a setting; remove it")
    try:
        return dict(_build_model(tuple((key, _get_annotation(accepted.get(key))) for key in values))(**values))
    except pydantic.ValidationError as error:
        detail = error.errors()[0]
        key = ".".join(str(part) for part in detail["loc"] if str(part).isidentifier())
        raise UserError(
            f"{prefix}{key}={detail['input']} is not valid: {detail['msg'].replace('Input', 'it', 1)}"
        ) from error


def build_from_settings(kind: type[Part], settings: Settings, group: str) -> Part:
    """A dataclass from those of the settings that are its fields."""
    return kind(
        **validate_settings(kind, {key: settings[key] for key in get_parameters(kind) if key in settings}, group)
    )


def bind_target(settings: Settings, group: str, ignore: tuple[str, ...] = ()) -> partial[Any]:
    """The `_target_` of a group with its checked settings filled in. `name` only labels the choice."""
    target = resolve_target(settings, group)
    values = {key: value for key, value in settings.items() if key not in ("_target_", "name", *ignore)}
    return partial(target, **validate_settings(target, values, group))


def call(bound: partial[Any], **offered: Any) -> Any:
    """Call with those of the `offered` arguments that the target asks for."""
    return bound(**{key: value for key, value in offered.items() if key in get_parameters(bound.func)})
