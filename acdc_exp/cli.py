"""The Hydra entry point. Heavy imports wait for the job, so that `--help` is quick."""

import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from acdc_exp.config.cli_quoting import quote_overrides
from acdc_exp.config.compose import CONF, list_choices, list_keys
from acdc_exp.config.launching import Sweep, acquire_job_slot, note_failure
from acdc_exp.core.errors import NotApplicable, UserError, get_first_line, translate_out_of_memory

DEFAULT_TASK = "gaussian_blur"
# Each module of runs/ has its mode's `Options`, and a `run` that takes the job.
MODES = {
    "eval": "evaluate",
    "restore": "restore",
    "tune": "tune",
    "train": "train",
    "diagnose": "diagnose",
    "mmse": "mmse",
    "posterior": "posterior",
    "report": "report",
}


class SweepFailed(Exception):
    """Raised for a job whose own error has been shown."""


def run_job(config: dict[str, Any], in_sweep: bool = False, typed: Sequence[str] = ()) -> None:
    """`typed` are the keys that the user has set."""
    from acdc_exp.config.job import Job

    if (name := config["mode"]) not in MODES:
        raise UserError(f"mode={name} does not exist; choose from {', '.join(MODES)}")
    mode = import_module(f"acdc_exp.runs.{MODES[name]}")
    job = Job(mode.Options, config, in_sweep)
    if config.get("dry_run") and job.unused(["dry_run"]):
        raise UserError(f"mode={name} has no dry run; leave out dry_run")
    if unused := job.unused(typed):
        print(f"note: this job does not use {', '.join(unused)}", file=sys.stderr)
    with translate_out_of_memory():
        mode.run(job)


def _get_overridden_keys(cfg: DictConfig) -> list[str]:
    """Without those that other settings refer to, and so pass on."""
    keys = list_keys(HydraConfig.get().overrides.task)
    references = " ".join(re.findall(r"\$\{[^}]*", OmegaConf.to_yaml(cfg)))
    return [key for key in keys if not re.search(rf"[{{:]{re.escape(key.partition('.')[0])}\b", references)]


def _run(cfg: DictConfig, in_sweep: bool) -> None:
    config: Any = OmegaConf.to_container(cfg, resolve=True, throw_on_missing=True)
    typed, hydra_config = _get_overridden_keys(cfg), HydraConfig.get()
    # A default task suits a demonstration, but would ruin a user's image. Their own files may choose one.
    chose_task = "task" in typed or any(key in hydra_config.runtime.choices and key not in config for key in typed)
    is_default = hydra_config.job.config_name == "config" and hydra_config.runtime.choices.get("task") == DEFAULT_TASK
    if config["mode"] == "restore" and is_default and not chose_task:
        names = ", ".join(list_choices("task"))
        raise UserError(f"mode=restore needs to know what happened to the image; set task= to one of {names}")
    run_job(config | {"typed": list_keys(hydra_config.overrides.task)}, in_sweep, typed)


@hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")
def _run_hydra_job(cfg: DictConfig) -> None:
    if HydraConfig.get().mode != RunMode.MULTIRUN:
        try:
            return _run(cfg, in_sweep=False)
        except (UserError, OSError) as error:
            # Exit here, or Hydra would add a line of its own.
            _exit_with_error(
                error.strerror if isinstance(error, OSError) and error.strerror and not error.filename else error
            )
    # Hydra would show only a sweep's first failure, and only at its end.
    label, directory = " ".join(HydraConfig.get().overrides.task), Path(HydraConfig.get().sweep.dir)
    try:
        with acquire_job_slot(directory, max(cfg.get("jobs", 2), 1)):
            _run(cfg, in_sweep=True)
    except NotApplicable as error:
        print(f"not applicable: {error}", file=sys.stderr)
    except (UserError, OSError) as error:
        print(f"error: {error} [{label}]", file=sys.stderr)
        note_failure(directory, f"error: {error} [{label}]")
        raise SweepFailed from error
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
        note_failure(directory, f"error: {type(error).__name__}: {get_first_line(error)} [{label}]")
        raise SweepFailed from error


def _format_hydra_error(error: BaseException) -> str:
    """One line for an error of Hydra's."""
    if isinstance(error, MissingConfigException) and error.options:
        return f"{get_first_line(error)}; choose from {', '.join(error.options)}"
    override = error.override if isinstance(error, OverrideParseException) else None
    if "Ambiguous value" in str(error):
        override = next(argument for argument in sys.argv if f"'{argument}'" in str(error))
    if override is None:
        return get_first_line(error)
    key, equals, value = override.partition("=")
    if not equals:
        return f"{override} is not of the form key=value; see acdc --help"
    quoted = f"{key}={QuotedString(value, Quote.double).with_quotes()}".replace("'", "'\\''")
    return f"Hydra cannot read {override} as one value; type '{quoted}' (or put -m first, for a sweep)"


def _exit_with_error(message: object, code: int = 1) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(code)


def main() -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra raise errors, where it would print them
    if Path("/sys/kernel/mm/transparent_hugepage").is_dir():  # elsewhere PyTorch would warn
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # page faults take a sixth of the time on large images
    # A thread that spins while it waits holds the very core that its partner needs, when other programs are busy.
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    os.environ.setdefault("KMP_BLOCKTIME", "0")
    warnings.formatwarning = lambda message, *arguments, **options: f"note: {message}\n"
    sys.argv[1:] = quote_overrides(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):  # a Windows console or pipe may lack Greek letters
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        _run_hydra_job()
    except (HydraException, OmegaConfBaseException, OSError) as error:
        _exit_with_error(_format_hydra_error(error))
    except SweepFailed:
        print(Sweep.unseen_failures(), end="", file=sys.stderr)
        _exit_with_error("some jobs failed, as shown above; the same command tries them again")
    except KeyboardInterrupt:
        Sweep.cancel()
        _exit_with_error("interrupted; the same command resumes", 130)
