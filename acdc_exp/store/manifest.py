"""Reading run.json, for those who resume a run and those who report on it."""

import json
from pathlib import Path
from typing import Any

from acdc_exp.config.migration import migrate_targets
from acdc_exp.core.errors import UserError

FORMAT_VERSION = 1


def read_manifest(directory: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((directory / "run.json").read_bytes())
        newer = manifest["format"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{directory / 'run.json'} is damaged or not from acdc_exp; move that directory away"
        ) from error
    if newer:
        raise UserError(f"{directory} has run format {manifest['format']}; upgrade acdc_exp to open it")
    return migrate_targets(manifest)
