"""Tuned values: the bundled ones, and those that mode=tune has written."""

from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

import yaml

from acdc_exp.config.compose import CONF, list_choices, load_default_settings
from acdc_exp.config.settings import Settings
from acdc_exp.core.errors import UserError, get_first_line

PRESET_FILE = "preset.yaml"
METHOD_GROUPS = ("baseline", "denoiser", "schedule")
PAPERS_SCHEDULES = ("paper", "official")
PAPERS_METHODS = {"daps", "dcdp", "ddnm", "ddrm", "diffpir", "dpir", "dps", "latent_daps", "pigdm", "pmc", "pnp_flow"}
PAPERS_METHODS |= {"pnpdm", "psld", "reddiff", "sitcom", "snore"}
PRESET_NAMES = ("auto", "tuned", "published")


@dataclass(frozen=True)
class Preset:
    method: str
    task: str
    weights: str  # the start of their hash
    values: Settings  # by the keys of the command line
    images: list[str]  # the start of the hash of each one that it was tuned on
    nfe: int | None = None  # the `nfe` at which it was tuned

    def to_yaml(self) -> str:
        """An item of a YAML list, so that files of presets can be joined."""
        return "- " + yaml.safe_dump(asdict(self), default_flow_style=True, sort_keys=False, width=1 << 30)


@lru_cache(maxsize=8)
def _read_file(file: Path, modified: int) -> list[Preset]:
    try:
        return [Preset(**entry) for entry in yaml.safe_load(file.read_bytes())]
    except (yaml.YAMLError, TypeError) as error:
        raise UserError(f"{file} is not a preset of mode=tune ({get_first_line(error)})") from error


def read_presets(files: list[Path]) -> list[Preset]:
    return [preset for file in files if file.is_file() for preset in _read_file(file, file.stat().st_mtime_ns)]


def load_bundled_presets(prior: str) -> list[Preset]:
    return read_presets([CONF / "tuned" / f"{prior}.yaml", *sorted(CONF.glob(f"tuned/{prior}_nfe*.yaml"))])


def method_name(groups: dict[str, Settings]) -> str:
    """The solver, with the denoiser and schedule where it takes them."""
    baseline, *rest = (groups[name]["name"] for name in METHOD_GROUPS if name in groups)
    return "-".join(rest if baseline == "acdc" else [baseline, *rest])


def is_from_a_paper(groups: dict[str, Settings]) -> bool:
    return groups["baseline"]["name"] in PAPERS_METHODS or groups.get("schedule", {}).get("name") in PAPERS_SCHEDULES


def find_preset(choice: str, groups: dict[str, Settings], nfe: int | None = None) -> Preset | None:
    """The preset for `preset=choice`, preferring one tuned at this `nfe`. The paper's schedules have no bundled one."""
    method, task, prior = method_name(groups), groups["task"]["name"], groups["prior"]
    is_saved_config = tuned_for(groups) is not None
    is_papers = choice in PRESET_NAMES and groups.get("schedule", {}).get("name") in PAPERS_SCHEDULES
    is_default = choice == "auto" and (prior.get("path") or (groups["baseline"]["name"] == "acdc" and nfe is None))
    if choice == "published" or is_saved_config or is_papers or is_default:
        return None
    if choice in PRESET_NAMES:
        presets = load_bundled_presets(prior["name"])
    else:
        path = Path(choice).expanduser()
        if not (presets := read_presets([path, path / PRESET_FILE, *sorted(path.glob(f"*/{PRESET_FILE}"))])):
            raise UserError(
                f"preset={choice} holds no preset; give a run directory of mode=tune, or {', '.join(PRESET_NAMES)}"
            )
    found = [preset for preset in presets if (preset.method, preset.task) == (method, task)]
    matching, general = ([preset for preset in found if preset.nfe == value] for value in (nfe, None))
    found = matching or general or (found if choice not in PRESET_NAMES else [])
    if len(found) > 1:
        raise UserError(f"preset={choice} holds {len(found)} presets for {method} on {task}; name the directory of one")
    if not found and choice != "auto":
        raise UserError(
            f"{method} has not been tuned for task={task} in preset={choice}; use mode=tune, or preset=auto"
        )
    return next(iter(found), None)


def find_changed_keys(groups: dict[str, Settings]) -> set[str]:
    """The settings of a bundled method that are not those of its files."""
    changed = set()
    for group in groups.keys() & METHOD_GROUPS:
        if (name := groups[group]["name"]) in list_choices(group):
            defaults = load_default_settings(group, name, groups["task"]["name"], groups["prior"]["name"])
            changed |= {f"{group}.{key}" for key, value in groups[group].items() if defaults.get(key) != value}
    return changed


def apply_preset(groups: dict[str, Settings], preset: Preset, typed: set[str]) -> dict[str, Settings]:
    """What the user has set, on the command line or in a file, stays."""
    kept, groups = typed | find_changed_keys(groups), {name: dict(settings) for name, settings in groups.items()}
    for key, value in preset.values.items():
        group, _, name = key.partition(".")
        if key not in kept:
            groups[group][name] = value
    groups["baseline"] |= {"tuned_for": preset.weights, "tuned_on": preset.images}
    return groups


def tuned_for(groups: dict[str, Settings]) -> str | None:
    """The start of the hash of the weights for which these values were tuned, if they were."""
    return next((settings["tuned_for"] for settings in groups.values() if "tuned_for" in settings), None)
