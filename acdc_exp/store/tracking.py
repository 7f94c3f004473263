"""Logging a run directory to W&B. Nothing leaves the machine unless wandb.mode=online."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

from acdc_exp.config.launching import get_sweep_name, get_swept_overrides
from acdc_exp.config.options import Tracking
from acdc_exp.config.settings import flatten_settings
from acdc_exp.core.errors import UserError, get_first_line

P = ParamSpec("P")


def _while_connected(
    action: Callable[Concatenate["WandbLogger", P], None],
) -> Callable[Concatenate["WandbLogger", P], None]:
    """The run directory holds every result, so a W&B failure (as on preemption) must not end the job."""

    @wraps(action)
    def guarded(logger: "WandbLogger", /, *arguments: P.args, **options: P.kwargs) -> None:
        if logger.run is not None and not logger.broken:
            try:
                action(logger, *arguments, **options)
            except Exception as error:
                logger.broken = True
                print(
                    f"warning: W&B stopped logging ({get_first_line(error)}); the run directory is not affected",
                    file=sys.stderr,
                )

    return guarded


class WandbLogger:
    """One W&B run; with none, every method does nothing."""

    def __init__(self, run: Any = None) -> None:
        self.run, self.broken = run, False

    @_while_connected
    def log(self, values: Mapping[str, Any]) -> None:
        self.run.log(dict(values))

    @_while_connected
    def axis(self, key: str) -> None:
        self.run.define_metric("*", step_metric=key)

    @_while_connected
    def summary(self, values: Mapping[str, Any]) -> None:
        self.run.summary.update(dict(values))

    @_while_connected
    def log_curves(self, prefix: str, axis: str, columns: Mapping[str, Sequence[float]]) -> None:
        self.run.define_metric(f"{prefix}/*", step_metric=axis)
        for step, values in enumerate(zip(*columns.values(), strict=False)):
            self.run.log({axis: step} | {f"{prefix}/{key}": value for key, value in zip(columns, values, strict=True)})

    @_while_connected
    def table(self, key: str, columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
        import wandb

        data = [[row.get(column) for column in columns] for row in rows]
        for limit in ("MAX_ROWS", "MAX_ARTIFACT_ROWS"):  # beyond which rows would be dropped
            setattr(wandb.Table, limit, max(getattr(wandb.Table, limit), len(rows)))
        table = wandb.Table(columns=list(columns), data=data, allow_mixed_types=True)
        if self.run.offline:  # otherwise W&B stages an artifact by absolute path, which a moved directory breaks
            table.bind_to_run(self.run, key, self.run.step)
        self.run.log({key: table})

    @_while_connected
    def log_image(self, key: str, path: Path) -> None:
        import wandb

        if path.is_file():
            self.run.log({key: wandb.Image(str(path))})


@contextmanager
def open_wandb_run(
    tracking: Tracking | None, directory: Path, config: Mapping[str, Any], tags: Sequence[str] = ()
) -> Iterator[WandbLogger]:
    """Start a W&B run in `directory`, named after it, the seed and the swept values. By default a sweep is a group."""
    if tracking is None or tracking.mode == "disabled":
        yield WandbLogger()
        return
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # on by default, even offline
    import wandb

    swept = get_swept_overrides()
    seed = [f"seed={config['seed']}"] if "seed" in config else []
    try:
        run = wandb.init(
            dir=directory,
            mode=tracking.mode,
            project=tracking.project,
            entity=tracking.entity,
            group=tracking.group or (get_sweep_name() if swept else None),
            name=" ".join(dict.fromkeys([directory.name, *swept, *seed])),
            job_type=config["mode"],
            tags=[str(tag)[:64] for tag in tags],
            # An agent locks the keys that it sweeps, so `task` would stay a name and lose its settings.
            config=flatten_settings(config) if "WANDB_SWEEP_ID" in os.environ else dict(config),
            settings=wandb.Settings(
                silent=tracking.mode == "offline", console="off", x_disable_stats=tracking.mode == "offline"
            ),
        )
    except wandb.Error as error:
        raise UserError(
            f"W&B did not start: {get_first_line(error)}; run `wandb login`, or set wandb.mode=offline"
        ) from error
    exit_code = 1
    try:
        yield WandbLogger(run)
        exit_code = 0
    finally:
        with suppress(Exception):  # for the same reason, and so as not to hide why the job ended
            run.finish(exit_code)
