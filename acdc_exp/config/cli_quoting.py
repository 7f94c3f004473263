"""Paths and labels on the command line are text as typed. Hydra would read 1.10 as a number, and refuse a bracket."""

import re
from collections.abc import Sequence

from omegaconf import OmegaConf

from acdc_exp.config.compose import CONF, make_text_override

TEXT_KEYS = re.compile(
    r"\+{0,2}(input|out|label|preset|\w+\.(path|kernel|mask|maps|reference|pick)|wandb\.(project|entity|group))"
)


def _refers(value: str) -> bool:
    """To a setting or through a resolver, as ${task.name} and ${oc.env:DATA} do."""
    names = re.findall(r"(?<!\\)\$\{([^}]*)", value)
    if not names:
        return False
    settings = {*OmegaConf.load(CONF / "config.yaml"), *(group.name for group in CONF.iterdir())}
    return all(":" in name or name.partition(".")[0] in settings for name in names)


def quote_overrides(arguments: Sequence[str]) -> list[str]:
    is_sweep = not {"-m", "--multirun"}.isdisjoint(arguments)

    def literal(argument: str) -> str:
        key, _, value = argument.partition("=")
        is_quoted = len(value) > 1 and value[0] in "'\"" and value[-1] in "'\""
        is_hydras = (
            value in ("", "null") or "\\${" in value or (is_sweep and re.match(r"(range|choice|glob|sort)\(", value))
        )
        if not TEXT_KEYS.fullmatch(key) or is_quoted or is_hydras or _refers(value):
            return argument
        return f"{key}=" + ",".join(
            make_text_override("", item)[1:] for item in (value.split(",") if is_sweep else [value])
        )

    return list(map(literal, arguments))
