"""mode=restore: the input is the measurement, and there is no ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import torch

from acdc_exp.config.build import build_method, build_solver, build_task, get_weights_hash, load_method_prior
from acdc_exp.config.job import Job
from acdc_exp.config.options import MethodOptions
from acdc_exp.config.settings import Settings
from acdc_exp.core.display import print_message
from acdc_exp.core.errors import UserError, prefix_with_name
from acdc_exp.data.datasets import Source, list_files
from acdc_exp.data.files import is_image_file, open_image_file
from acdc_exp.engine.solve import check_applies
from acdc_exp.likelihoods import WhiteGaussian
from acdc_exp.pipeline.images import build_image_format
from acdc_exp.pipeline.restore import SolverContext
from acdc_exp.runs.restoration import Restoration
from acdc_exp.solvers.base import Solver
from acdc_exp.store.run_directory import OWN_NAMES, open_run, resolve_hardware
from acdc_exp.tasks.base import Task
from acdc_exp.tasks.deblurring import Blur
from acdc_exp.tasks.instrument import Instrument

LISTED_FILES = 8


@dataclass(frozen=True)
class Options(MethodOptions):
    input: Path | None

    def unused(self, idle: set[str], groups: dict[str, Settings]) -> set[str]:
        return idle | {"label", *(f"task.{key}" for key in build_task(groups["task"]).simulation_only)}

    def identity(self, groups: dict[str, Settings]) -> Settings:
        """Files of one directory have distinct names, so they may share a run."""
        return super().identity(groups) | {
            "input": str(self.input.parent if self.input and self.input.is_file() else self.input)
        }

    def get_label_words(self, groups: dict[str, Settings]) -> list[str]:
        return ["restore", *super().get_label_words(groups)]


def _list_sources(job: Job[Options], task: Task) -> Sequence[Source]:
    path = job.options.input
    if path is None:
        raise UserError("mode=restore needs a measurement; set input= to a file or a directory")

    def is_input(file: Path) -> bool:
        suffix = file.suffix.lower()
        return suffix in task.suffixes if isinstance(task, Instrument) else suffix == ".npy" or is_image_file(file)

    files, others = list_files(path, is_input, "input")
    others = [file for file in others if file.suffix != ".hdr" or file.with_suffix(".cfl") not in files]
    out = job.get_output_directory().resolve()
    for directory in (out / name for name in ("restored", "compared", "records", "spread", "kernels", "samples")):
        if path.is_relative_to(directory):
            raise UserError(f"the input is in {directory}, where results are written; choose another out=")
    patterns = job.files("task").values()  # a mask or a kernel is often kept beside the images
    own = (*OWN_NAMES, "run.json") if path == out else ()
    if passed := [file.name for file in others if file.resolve() not in patterns and file.name not in own]:
        names = ", ".join(passed[:LISTED_FILES]) + ", …" * (len(passed) > LISTED_FILES)
        print_message(
            f"note: passed over {len(passed)} of the directory's files, by their endings ({names}); "
            "to try one, name it alone",
            stderr=True,
        )
    return [Source(file.name, file) for file in files if file.resolve() not in patterns]


def _check_task(job: Job[Options], task: Task, sources: Sequence[Source], solver: Solver, device: torch.device) -> None:
    """Before any work, on a corner of the first input that can be read."""
    errors = []
    for source in sources:
        try:
            with open_image_file(cast(Path, source.content)) as stored:
                part = build_image_format(task, stored.series[0]).decode_page(0)[0]
            measurement = task.build_measurement(part, task.get_configured_noise() or WhiteGaussian(0.1))
        except UserError as error:
            errors.append(prefix_with_name(source.name, error))
            continue
        corner = slice(None if measurement.overlap is None else 32)
        return check_applies(solver, measurement.build_problem((corner, corner), device), job.name("task"))
    if len(errors) < 2:  # of several, each gets its own status
        raise UserError(errors[0] if errors else "input= holds only the mask or kernel; add the images")


def run(job: Job[Options]) -> None:
    device, precision = resolve_hardware(job)
    task, solver = build_task(job.groups["task"]), build_solver(job.groups, device)
    sources = _list_sources(job, task)
    if not (isinstance(task, Instrument) or (isinstance(task, Blur) and task.volume_psf)) or not sources:
        _check_task(job, task, sources, solver, device)
    method = build_method(job, solver, load_method_prior(job, device, precision))
    with open_run(job, device, precision, get_weights_hash(method.prior)) as directory:
        Restoration(job, directory, sources, task, SolverContext(method, job.options.seed, device)).run()
