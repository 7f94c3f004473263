"""List the jobs of sweep files and their total NFE. `python -m acdc_exp.runs.dry_sweep OUT FILE... [KEY=VALUE...]`."""

import sys
from collections.abc import Sequence
from pathlib import Path

from hydra.errors import HydraException
from omegaconf.errors import OmegaConfBaseException

from acdc_exp.config.cli_quoting import quote_overrides
from acdc_exp.config.compose import compose_sweep
from acdc_exp.config.job import Job
from acdc_exp.core.display import print_message
from acdc_exp.core.errors import NotApplicable, UserError, get_first_line
from acdc_exp.runs import evaluate


def print_sweep_costs(output_directory: Path, files: Sequence[Path], overrides: Sequence[str]) -> None:
    """Each of the `files` is sweeps/SCALE/NAME_PART.yaml, whose jobs write to `output_directory`/NAME."""
    costs = []
    for file in files:
        for config in compose_sweep(file, overrides):
            if config["mode"] != "eval":
                print_message(f"{file.stem}: mode={config['mode']} is not counted")
                break
            config["out"] = str(output_directory / file.stem.rpartition("_")[0])
            try:
                costs.append(evaluate.run_dry(Job(evaluate.Options, config, in_sweep=True)))
            except NotApplicable as error:
                print_message(f"not applicable: {error}")
    print_message(f"Total: {sum(costs):,} NFE in {len(costs)} jobs")


if __name__ == "__main__":
    file_names = [argument for argument in sys.argv[2:] if "=" not in argument]
    try:
        print_sweep_costs(
            Path(sys.argv[1]), list(map(Path, file_names)), quote_overrides(sys.argv[2 + len(file_names) :])
        )
    except (UserError, OSError, HydraException, OmegaConfBaseException) as error:
        sys.exit(f"error: {get_first_line(error)}")
