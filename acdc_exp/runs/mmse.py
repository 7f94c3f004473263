"""mode=mmse: the three experiments of Pritchard and Parhi. Each step is an ordinary run directory under `out`."""

import contextlib
import io
from pathlib import Path

from acdc_exp.config import options
from acdc_exp.config.job import Job
from acdc_exp.config.settings import Settings
from acdc_exp.core.display import print_message, show_table
from acdc_exp.core.errors import UserError
from acdc_exp.core.files import write_csv
from acdc_exp.runs.studies.images import run_ct_study, run_deblurring_study
from acdc_exp.runs.studies.scalars import run_scalar_study
from acdc_exp.store.backups import guard_directory

STUDIES = {"mmse_1d": run_scalar_study, "mmse_mnist": run_deblurring_study, "mmse_ct": run_ct_study}


class Options(options.Options):
    def unused(self, idle: set[str], groups: dict[str, Settings]) -> set[str]:
        """The steps get all other settings."""
        return {"input", "diagnose"}


def run(job: Job[Options]) -> None:
    config = job.given
    if (name := config.get("study", {}).get("name")) not in STUDIES:
        raise UserError(f"mode=mmse is set by an experiment; use +experiment= with one of {', '.join(STUDIES)}")
    if job.in_sweep:
        raise UserError("the MMSE experiments cannot be swept; run each with its own out=")
    out = job.options.out or Path("outputs", name)
    if config.get("dry_run"):
        return print_message(
            f"{name}: trains {config['network']['name']} for {config['train']['steps']} steps, then runs -> {out}"
        )
    with guard_directory(out):
        with contextlib.redirect_stdout(io.StringIO()):  # the steps' own tables; their progress bars stay
            rows = STUDIES[name](config, out)
        columns = list(dict.fromkeys(key for row in rows for key in row))
        write_csv(out / "scores.csv", columns, rows)
    on_phantoms = config["dataset"]["name"] == "ct" and config["dataset"]["path"] is None
    show_table(name + (", on synthetic phantoms" if on_phantoms else ""), columns, rows)
    print_message(f"Figures: {out / 'figures'}")
