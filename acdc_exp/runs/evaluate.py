"""mode=eval: degrade clean images, restore them, and score the results."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from acdc_exp.config.build import build_method, build_solver, build_task, get_weights_hash, load_method_prior
from acdc_exp.config.job import Job
from acdc_exp.config.options import ScoringOptions
from acdc_exp.config.provenance import compute_source_hash
from acdc_exp.config.settings import Settings, bind_target, without
from acdc_exp.core.constraints import NonNegativeInt, PositiveInt
from acdc_exp.core.display import Progress, print_message
from acdc_exp.core.errors import UserError
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import Shape, get_shape
from acdc_exp.data.datasets import Source
from acdc_exp.data.images import ImageWithDepth, from_integers, read_image, resize_and_crop, to_integers
from acdc_exp.engine.result import Result
from acdc_exp.engine.run import History, warm_up
from acdc_exp.engine.solve import Method, check_applies, make_named_streams, solve
from acdc_exp.metrics.catalog import HIGHEST, METRICS
from acdc_exp.metrics.samples import compute_crps, compute_diversity
from acdc_exp.metrics.scorer import Scorer, compute_residual
from acdc_exp.operators import Identity
from acdc_exp.pipeline.simulated import estimate_problem
from acdc_exp.priors.base import get_spec
from acdc_exp.report.grid import make_image_row, save_grid
from acdc_exp.runs.batch_run import BatchRun
from acdc_exp.runs.dry_run import print_cost
from acdc_exp.runs.external_results import Files, export
from acdc_exp.runs.inputs import Item, Listing, choose_batch_size, list_sources, read_truth, simulate_batch
from acdc_exp.solvers.base import Problem, Solver, State
from acdc_exp.solvers.direct import first_guess
from acdc_exp.store.features import compute_set_metric, describe_sample_bias, save_features
from acdc_exp.store.records import Row, save_array, save_image
from acdc_exp.store.run_directory import RunDirectory, open_run, record_refusal, resolve_hardware
from acdc_exp.tasks.base import Outcome, Task

GRID_ROWS = 8
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Options(ScoringOptions):
    batch_size: PositiveInt | Literal["auto"]
    metrics: list[str]
    curves: bool
    stages: NonNegativeInt | None
    dry_run: bool
    export: bool = False

    def unused(self, unused_keys: set[str], groups: dict[str, Settings]) -> set[str]:
        return unused_keys if "denoiser" in groups else unused_keys | {"stages"}

    def identity(self, groups: dict[str, Settings]) -> Settings:
        return super().identity(groups) | ({"crop": self.crop} if self.crop else {})


def _simulate_first_image(job: Job[Options], sources: Sequence[Source], device: torch.device) -> Problem | None:
    """Raises at once if the task does not fit the images. An unreadable image gets its own status later."""
    task = build_task(job.groups["task"])
    for source in sources:
        try:
            item = read_truth(job, task, source)
        except UserError:
            continue
        return simulate_batch(task, [item], job.options.seed, device)[0]
    return None


@dataclass
class _IterationRecorder:
    """Of a batch's first run: the scores of each iterate, and the denoiser's stages."""

    options: Options
    score: Callable[[Tensor], list[dict[str, float]]]
    curves: list[list[dict[str, float]]] = field(default_factory=list)
    stages: Mapping[str, Tensor] = field(default_factory=dict)
    iteration: int = 0

    def __call__(self, state: State) -> None:
        if self.options.stages is not None and self.iteration <= self.options.stages:
            self.stages = state.stages
        if self.options.curves:
            self.curves.append(self.score(state.estimate))
        self.iteration += 1

    def history(self, index: int) -> History:
        steps = [step[index] for step in self.curves]
        return {key: [float(f"{step[key]:.7g}") for step in steps] for key in (steps[0] if steps else ())}


class Evaluation(BatchRun):
    job: Job[Options]

    def __init__(
        self, job: Job[Options], directory: RunDirectory, listing: Listing, task: Task, method: Method, scorer: Scorer
    ) -> None:
        super().__init__(job, directory, [source.name for source in listing[0]], listing[1], scorer.device)
        self.task, self.method, self.scorer = task, method, scorer
        self.warmed_up_shapes: set[Shape] = set()
        plugins = {name: metric for name, metric in scorer.metrics.items() if name not in METRICS}
        self.plugin_hashes = {name: compute_source_hash({"_target_": name}, "metrics") for name in plugins}
        directions = {name: metric.optimum and metric.optimum == HIGHEST for name, metric in plugins.items()}
        directory.save(
            plugin_metrics=directory.manifest.get("plugin_metrics", {}) | directions,  # their `higher_is_better`
            set_metrics=sorted({*directory.manifest.get("set_metrics", ()), *scorer.metrics.keys() - scorer.names}),
        )

    def batch_size(self, pixels: Tensor) -> int:
        size = self.job.options.batch_size
        return self.task.get_max_batch_size() or (choose_batch_size(pixels, self.device) if size == "auto" else size)

    def read(self, source: Source, digest: str) -> Item:
        if self.directory.manifest["identity"].get("term", {}).get("reference") == f"sha256:{digest}":
            raise UserError(
                f"{source.name} is term.reference, which would show the solver its truth; use another image"
            )
        item = read_truth(self.job, self.task, source, digest)
        self.scorer.check_size(source.name, *item.truth.pixels.shape[1:])
        return item

    def is_done(self, source: Source, digest: str) -> bool:
        """A metric asked for later is added from the saved images; curves and stages need the solver again."""
        if not super().is_done(source, digest):
            return False
        record, metrics = self.records.records[source.name], set(self.scorer.names)
        if self.job.options.curves and not metrics <= set(record["history"]):
            return False
        if self.job.options.export and not self.records.file("exported", source.name, ".npz").is_file():
            return False
        if self.job.options.stages not in (None, record.get("stages")):
            return False
        stale = metrics - record["rows"][0].keys()
        stale |= {name for name, _ in self.plugin_hashes.items() - record.get("plugin_hashes", {}).items()}
        has_features = all(self._get_feature_file(source.name, network).is_file() for network in self.scorer.extractors)
        return (has_features and not stale) or self._score_saved_images(self.read(source, digest), stale)

    def _get_feature_file(self, name: str, network: str) -> Path:
        return self.records.file("records", name, f".{network}.npz")

    def _save_features(self, item: Item, images: Mapping[int | str, Tensor]) -> None:
        for network in self.scorer.extractors:
            named = {"truth": item.truth.pixels} | {str(run): image for run, image in images.items()}
            features = {key: self.scorer.extract_features(network, image) for key, image in named.items()}
            save_features(self._get_feature_file(item.name, network), features)

    def _score(self, images: Tensor, truth: Tensor, problem: Problem, x: Tensor) -> list[dict[str, float]]:
        """The residual is that of the `images`, unless they are only the magnitude of the complex solution x."""
        scores, x = self.scorer(images, truth), x if problem.operator.is_complex else images
        if "residual" not in self.scorer.names or x.shape != problem.shape:
            return scores
        return [score | {"residual": value} for score, value in zip(scores, compute_residual(problem, x), strict=True)]

    def _score_saved_images(self, item: Item, names: set[str]) -> bool:
        """Update the metrics `names` and the features in the item's record. False: the solver must run again."""
        record = self.records.records[item.name]
        files = {row["run"]: self.records.restored(item.name, row["run"]) for row in record["rows"]}
        problem, truth = simulate_batch(self.task, [item], self.job.options.seed, self.device)
        is_edited = not all(map(self.directory.guard.is_unmodified, files.values()))
        if is_edited or ("residual" in names and problem.operator.is_complex):
            return False
        images = {run: read_image(file).pixels for run, file in files.items()}
        self._save_features(item, images)
        scores = [self._score(image[None], truth, problem, image[None])[0] for image in images.values()]
        rows = [
            row | {name: score[name] for name in score if name in names}
            for row, score in zip(record["rows"], scores, strict=True)
        ]
        hashes = record.get("plugin_hashes", {}) | self.plugin_hashes
        self.records.update_record(item.name, rows=rows, plugin_hashes=hashes)
        return True

    def summarise(self, rows: list[Row]) -> list[Row]:
        """With the set metrics, over this job's images."""
        summary, names = super().summarise(rows), {row["image"] for row in rows if row["status"] == "ok"}
        for name, metric in self.scorer.metrics.items():
            for row in summary if metric.network else ():
                files = [self._get_feature_file(image, str(metric.network)) for image in sorted(names)]
                row[name] = compute_set_metric(metric, files, "" if row["run"] == "single" else row["run"])
        if warning := describe_sample_bias(self.scorer.metrics, len(names)):
            print_message(f"note: {warning}", stderr=True)
        return summary

    def get_display_transform(self, problem: Problem) -> Callable[[Tensor], Tensor]:
        return problem.operator.to_display_image

    def _solve(self, problem: Problem, batch: list[Item], progress: Progress, recorder: _IterationRecorder) -> Result:
        options, names = self.job.options, [item.name for item in batch]
        if (self.device.type == "cuda" or options.compile) and problem.shape not in self.warmed_up_shapes:
            warm_up(self.method.solver, problem, self.method.prior)
            self.warmed_up_shapes.add(problem.shape)
        is_recorded = options.curves or options.stages is not None  # recording makes a GPU wait
        return solve(
            self.method, problem, make_named_streams(names, options.seed), progress, recorder if is_recorded else None
        )

    def _save_measurements(self, batch: list[Item], problem: Problem) -> None:
        for item, y, image in zip(
            batch,
            problem.operator.to_raw_measurement(problem.y),
            problem.operator.preview_measurement(problem.y),
            strict=True,
        ):
            save_image(self.records.file("measured", item.name), ImageWithDepth(image, item.truth.bits))
            if not problem.operator.measurement_is_image:
                save_array(self.records.file("measured", item.name, ".npy"), y)

        for index, item in enumerate(batch if self.job.options.export else ()):
            export(self.records.file("exported", item.name, ".npz"), problem, index)

    @torch.no_grad()
    def process(self, batch: list[Item], progress: Progress) -> None:
        problem, truth = simulate_batch(self.task, batch, self.job.options.seed, self.device)
        shown = self.get_display_transform(problem)
        recorder = _IterationRecorder(self.job.options, lambda x: self._score(shown(x), truth, problem, x))
        assumed, estimation_cost = estimate_problem(self.task, problem)
        result = self._solve(assumed, batch, progress, recorder)
        results: dict[int | str, tuple[Tensor, Row]] = {k: (run.image, run.cost) for k, run in enumerate(result.runs)}
        combined = {"mean": result.image, "chosen": result.chosen} if len(results) > 1 else {}
        results |= {kind: (images, result.cost) for kind, images in combined.items() if images is not None}

        # Scores are of the pixels as saved, so anyone can check them from the files.
        saved_images, rows = {}, {}
        for run, (images, cost) in results.items():
            saved_images[run] = [
                from_integers(
                    to_integers(
                        ImageWithDepth(
                            self.task.align_for_scoring(image.nan_to_num(), item.truth.pixels), item.truth.bits
                        )
                    )
                )
                for image, item in zip(shown(images).cpu(), batch, strict=True)
            ]
            scores = self._score(torch.stack([saved.pixels for saved in saved_images[run]]), truth, problem, images)
            rows[run] = [
                {"run": run}
                | score
                | self.task.compute_task_scores(Outcome(saved.pixels, true, problem, assumed))
                | {key: value + estimation_cost.get(key, 0) for key, value in cost.items()}
                | {"status": "ok"}
                for score, saved, true in zip(scores, saved_images[run], truth, strict=True)
            ]

        for index, row in enumerate(rows["mean"] if result.samples is not None else ()):
            samples = torch.stack([saved_images[run][index].pixels for run in range(len(result.runs))])
            row |= {"crps": compute_crps(samples, truth[index]), "diversity": compute_diversity(samples)}
        if result.error is not None:
            covered = (shown(result.image).cpu() - truth).abs() <= 2 * result.error.cpu()
            counted = self.task.get_signal_mask(truth)
            for row, hits, pixels in zip(rows.get("mean", rows[0]), covered, counted, strict=True):
                row["coverage"] = hits[pixels].float().mean().item()

        self._save_measurements(batch, problem)
        for index, item in enumerate(batch):
            if not result.finite[index]:
                reason = f"{item.name} diverged; use smaller step sizes, or precision=fp32"
                self.fail(item.name, item.digest, "diverged", reason)
                continue
            for run in results:
                save_image(self.records.restored(item.name, run), saved_images[run][index])
            save_image(self.records.file("truth", item.name), item.truth)  # reports read only this directory
            self._save_features(item, {run: saved_images[run][index].pixels for run in results})
            self.records.save_maps(item.name, result, index)
            for stage, images in recorder.stages.items():
                save_image(self.records.file(f"stages/{stage}", item.name), ImageWithDepth(shown(images)[index], 8))
            history = result.history[index] | recorder.history(index)
            details: Row = {"stages": self.job.options.stages, "plugin_hashes": self.plugin_hashes}
            self.records.commit(item.name, item.digest, [rows[run][index] for run in results], history, **details)

    def draw(self) -> None:
        rows = []
        finished = (source for source in self.sources if source.name not in self.failures)
        for source in islice(finished, GRID_ROWS):
            files = [self.records.file(kind, source.name) for kind in ("truth", "measured", "restored")]
            save_image(files[0], read_truth(self.job, self.task, source).truth)  # it may be lost or damaged
            rows.append(make_image_row(files, 256))
        if rows:
            save_grid(self.directory.path / "grid.png", ["truth", "measurement", "result"], rows)
        if self.job.groups.get("schedule", {}).get("decay", 1) < 1:
            from acdc_exp.report.convergence import plot_residuals  # other runs need not wait for matplotlib

            plot_residuals(self.directory.path)
        if reference := self.job.groups.get("term", {}).get("reference"):
            pixels = resize_and_crop(read_image(Path(reference)).pixels, 256)
            save_image(self.directory.path / "reference.png", ImageWithDepth(pixels, 8))


class ExternalEvaluation(Evaluation):
    """Scores another program's images. They may change at any time, so they are always read anew."""

    @cached_property
    def files(self) -> Files:
        return bind_target(self.job.groups["baseline"], "baseline")()

    def read(self, source: Source, digest: str) -> Item:
        item = super().read(source, digest)
        return item._replace(
            details=self.files.read_result(item.name, self.records.stems[item.name], item.truth.pixels)
        )

    def is_done(self, source: Source, digest: str) -> bool:
        self.records.forget(source.name)
        return False

    def get_display_transform(self, problem: Problem) -> Callable[[Tensor], Tensor]:
        return lambda images: images

    def _solve(self, problem: Problem, batch: list[Item], progress: Progress, recorder: _IterationRecorder) -> Result:
        state = State(torch.stack([item.details for item in batch]).to(self.device), 1, {})
        problem = Problem(state.estimate, Identity(), problem.likelihood, get_shape(state.estimate))
        result = solve(
            Method(lambda *arguments: iter([state]), self.method.prior), problem, lambda run: BatchGenerator([0])
        )
        return replace(result, cost={}, runs=[result.runs[0]._replace(cost={})])


def _build_job_solver(job: Job[Options], device: torch.device, *excluded_groups: str) -> Solver:
    if job.name("baseline") != "files":
        return build_solver(without(job.groups, *excluded_groups), device)
    if job.options.run_count > 1:
        raise UserError("baseline=files has one result for each image; leave out runs")
    bind_target(job.groups["baseline"], "baseline")()
    return first_guess  # which suits any task, and is never run


_dry_run_inputs: dict[str, tuple[int, Problem | None]] = {}  # shared by the methods of a sweep


def run_dry(job: Job[Options]) -> int:
    """Print and return the job's total NFE. If the inputs exist, also count them and check that the method applies."""
    solver = _build_job_solver(job, CPU, "term")
    build_task(job.groups["task"])
    if (key := repr([job.groups["task"], job.groups["dataset"]])) not in _dry_run_inputs:
        _dry_run_inputs[key] = job.groups["dataset"].get("limit") or 0, None
        with suppress(UserError):
            sources = list_sources(job)[1]
            _dry_run_inputs[key] = len(sources), _simulate_first_image(job, sources, CPU)
    image_count, problem = _dry_run_inputs[key]
    if problem:
        check_applies(solver, problem, job.name("task"))
    return print_cost(job, len(range(job.options.shard, image_count, job.options.shards)))


def run(job: Job[Options]) -> None:
    if job.options.dry_run:
        run_dry(job)
        return
    with record_refusal(job):
        device, precision = resolve_hardware(job)
        task, solver, listing = build_task(job.groups["task"]), _build_job_solver(job, device), list_sources(job)
        if problem := _simulate_first_image(job, listing[1], device):
            check_applies(solver, problem, job.name("task"))
        method = build_method(job, solver, load_method_prior(job, device, precision))
        scorer = Scorer(job.options.metrics, device, job.options.crop)
    with open_run(job, device, precision, get_weights_hash(method.prior)) as directory:
        directory.save(through_solver=get_spec(method.prior).schedule_network is not None)
        kind = ExternalEvaluation if job.name("baseline") == "files" else Evaluation
        kind(job, directory, listing, task, method, scorer).run()
