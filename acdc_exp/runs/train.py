"""mode=train: fit a prior to a directory of images."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from acdc_exp.config.build import build_solver
from acdc_exp.config.compose import compose_groups
from acdc_exp.config.job import Job
from acdc_exp.config.options import RunOptions
from acdc_exp.config.settings import (
    Settings,
    bind_target,
    build_from_settings,
    get_parameters,
    resolve_task_tables,
    without,
)
from acdc_exp.core.constraints import NonNegativeInt, Positive, PositiveInt
from acdc_exp.core.devices import DTYPES
from acdc_exp.core.display import print_message, progress_bar, show_table
from acdc_exp.core.errors import UserError
from acdc_exp.core.files import write_csv
from acdc_exp.core.random import BatchGenerator, derive_seed
from acdc_exp.metrics import psnr
from acdc_exp.priors.base import Prior
from acdc_exp.priors.checkpoint import PRIOR_FILE, load_trained, read_checkpoint, write_checkpoint
from acdc_exp.priors.edm import CompactPrior
from acdc_exp.priors.graphs import compile_for_training
from acdc_exp.runs.inputs import describe_selection, list_sources
from acdc_exp.runs.trainable_model import CPU, TrainableModel, build_trainable_model, load_configured_prior
from acdc_exp.solvers.base import Solver
from acdc_exp.store.run_directory import RunDirectory, open_run, resolve_hardware
from acdc_exp.store.tracking import WandbLogger, open_wandb_run
from acdc_exp.training.batches import Objectives, TrainingBatch, iterate_batches, iterate_validation_problems
from acdc_exp.training.datasets import VALIDATION_CROP_SIZE, ImageDataset, MixtureDataset
from acdc_exp.training.losses import TrainingLoss
from acdc_exp.training.patches import REFRESH_RATE, WORKER_REFRESH_RATE, Augmentation, convert_channels
from acdc_exp.training.trainer import Optimisation, Trainer
from acdc_exp.training.workers import get_default_worker_count, load_batches

STATE_FILE = "state.safetensors"
VALIDATION_SIGMAS = (0.1, 0.4)
# The keys of `train` that may change when a run is resumed.
RESUMABLE_KEYS = ("steps", "minutes", "save_minutes", "pause_minutes", "workers", "graphs", "compile")
LOSS_CHECK_INTERVAL = 20  # in steps; each check synchronises with the device


class Options(RunOptions):
    group_names = ("dataset", "prior", "train", "network")

    def groups(self, config: Settings) -> dict[str, Settings]:
        is_teacher = config["train"]["distil"] and not config["train"].get("teacher")
        needs_prior = "_target_" not in config["network"] or is_teacher
        return without(super().groups(config | {"prior": config.get("prior")}), *(() if needs_prior else ("prior",)))

    def identity(self, groups: dict[str, Settings]) -> Settings:
        return super().identity(groups | {"train": without(groups["train"], *RESUMABLE_KEYS)})


@dataclass(frozen=True)
class Training(Optimisation):
    steps: PositiveInt | None
    minutes: Positive | None
    crop: PositiveInt
    held_out: PositiveInt
    save_minutes: Positive
    augment: Augmentation
    pause_minutes: Positive | None = None
    workers: NonNegativeInt | None = None
    graphs: bool = False
    compile: bool = False
    teacher: Path | None = None

    def get_progress(self, steps: int, seconds: float) -> float:
        """The budget is in steps if `steps` is set, and in minutes otherwise."""
        return steps / self.steps if self.steps else seconds / (60 * (self.minutes or 0))


def _load_dataset(job: Job[Options], held_out: int) -> ImageDataset | MixtureDataset:
    if job.name("dataset") == "mixture":
        return MixtureDataset(bind_target(job.groups["dataset"], "dataset")())
    crop_size = job.groups["network"].get("side") or VALIDATION_CROP_SIZE  # a network may have a fixed input size
    sources, size = list_sources(job)[1], describe_selection(job).size
    return ImageDataset(sources, size, held_out, crop_size, lambda error: print_message(f"left out: {error}"))


@contextmanager
def _open_training_run(
    job: Job[Options], device: torch.device, precision: str, weights_hash: str | None, images_hash: str | None
) -> Iterator[RunDirectory]:
    """A run of other settings, other images or another release is not resumed, but its weights stay usable."""
    path = job.get_output_directory()
    with ExitStack() as stack:
        try:
            directory = stack.enter_context(open_run(job, device, precision, weights_hash))
            if directory.manifest.get("images_hash", images_hash) != images_hash:
                raise UserError(
                    f"{path} was trained on other images than dataset.path now holds; "
                    "restore them, or choose another out="
                )
        except UserError as error:
            if not (path / PRIOR_FILE).exists():
                raise
            hint = f"to continue from its weights, add network=finetune prior=compact prior.path={path}"
            raise UserError(f"{error} ({hint})") from error
        directory.save(images_hash=images_hash)
        yield directory


@cache
def _build_default_solver(steps: int) -> Solver:
    """The default method, at this number of iterations."""
    names = {"baseline": "acdc", "denoiser": "acdc_tweedie", "schedule": "fast"}
    groups = resolve_task_tables(
        {group: settings for group, settings in compose_groups(**names).items() if group in names}, ""
    )
    return build_solver(groups | {"schedule": groups["schedule"] | {"anneal": steps}}, CPU)


@torch.no_grad()
def _score_denoising(prior: Prior, crops: Sequence[Tensor]) -> dict[str, float]:
    """PSNR at two noise levels; for a network of one fixed σ the MSE, since mixture samples have no range."""
    scores = {}
    for sigma in [prior.fixed_sigma] if prior.fixed_sigma else VALIDATION_SIGMAS:
        noisy = [clean + sigma * BatchGenerator([index]).like(clean) for index, clean in enumerate(crops)]
        denoised = [prior(image, sigma) for image in noisy]
        if prior.fixed_sigma:
            scores[f"mse_{sigma}"] = torch.stack(list(map(mse_loss, denoised, crops))).mean().item()
        else:
            scores[f"psnr_{sigma}"] = torch.cat(list(map(psnr, denoised, crops))).mean().item()
    return scores


@dataclass
class _TrainingLoop:
    """The training loop, from the directory's last checkpoint to the end of the budget."""

    directory: RunDirectory
    settings: Training
    trainable: TrainableModel
    trainer: Trainer
    held_out: list[Tensor]
    crop: int

    def __post_init__(self) -> None:
        self.history: list[dict[str, float]] = []
        if (self.directory.path / STATE_FILE).exists():
            tensors, details = read_checkpoint(self.directory.path / STATE_FILE)
            self.history = details["history"]
            self.trainer.load_state(tensors, int(self.history[-1]["step"]))

    def export_results(self) -> None:
        """Write the weights, history.csv and the manifest, which all derive from the state file."""
        self.trainable.save(self.directory.path, self.trainer.average, self.history[-1])
        write_csv(self.directory.path / "history.csv", list(self.history[-1]), self.history)
        self.directory.save(training=self.history[-1])

    def check_finite(self, finite: bool) -> None:
        if not finite:
            kept = f"the checkpoint of step {self.history[-1]['step']} is kept" if self.history else "nothing was saved"
            raise UserError(f"the loss is not finite by step {self.trainer.steps} ({kept}); lower train.rate")

    def save(self, loss: float, seconds: float, training_loss: TrainingLoss, logger: WandbLogger) -> None:
        state, prior = self.trainer.get_state(), self.trainable.with_weights(self.trainer.average)
        scores = {} if self.trainable.is_frozen else _score_denoising(prior, self.held_out)
        if training_loss.objectives.through_solver:
            crops = [crop[..., : self.crop, : self.crop].cpu() for crop in self.held_out]
            scores["psnr_solved"] = training_loss.compute_solver_psnr(prior, iterate_validation_problems(crops))
        weights = (tensor for key, tensor in state.items() if key.endswith(("weight", "bias")))
        self.check_finite(all(weight.half().isfinite().all() for weight in weights))
        self.check_finite(all(score == score for score in scores.values()))
        self.history.append({"step": self.trainer.steps, "seconds": round(seconds, 1), "loss": loss} | scores)
        write_checkpoint(self.directory.path / STATE_FILE, state, {"history": self.history})
        self.export_results()
        logger.log(self.history[-1])

    def run(self, training_loss: TrainingLoss, batches: Iterator[TrainingBatch], logger: WandbLogger) -> None:
        settings, trainer = self.settings, self.trainer
        seconds = saved_at = self.history[-1]["seconds"] if self.history else 0.0
        start_time, losses = time.monotonic() - seconds, []
        pause_at = seconds + 60 * (settings.pause_minutes or math.inf)
        progress = settings.get_progress(trainer.steps, seconds)
        with progress_bar("training", 1000, 1000 * progress) as update_bar:
            while progress < 1 and saved_at < pause_at:
                prior = self.trainable.with_weights(trainer.model)
                losses.append(trainer.step(training_loss.iterate_losses(prior, next(batches)), progress))
                seconds = time.monotonic() - start_time
                progress = settings.get_progress(trainer.steps, seconds)
                update_bar(1000 * progress)
                is_save_due = progress >= 1 or seconds >= pause_at or seconds - saved_at >= 60 * settings.save_minutes
                if is_save_due or trainer.steps % LOSS_CHECK_INTERVAL == 0:
                    recent = torch.stack(losses[-LOSS_CHECK_INTERVAL:]).mean()
                    self.check_finite(bool(recent.isfinite()))
                    logger.log({"step": trainer.steps, "recent_loss": recent.item()})
                if is_save_due:
                    self.save(torch.stack(losses).mean().item(), seconds + 0.05, training_loss, logger)
                    saved_at, losses = seconds, []


def run(job: Job[Options]) -> None:
    values = job.groups["train"]
    for key in values.keys() - get_parameters(Training).keys() - get_parameters(Objectives).keys():
        raise UserError(f"train.{key} is not a setting; remove it")
    settings, objectives = (
        build_from_settings(Training, values, "train"),
        build_from_settings(Objectives, values, "train"),
    )
    if settings.steps is None and settings.minutes is None:
        raise UserError("training has no budget; set train.steps or train.minutes")
    device, precision = resolve_hardware(job)
    dataset, dtype = _load_dataset(job, settings.held_out), DTYPES[precision]

    existing = load_configured_prior(job) if "prior" in job.groups else None
    teacher, weights_hash = None, None if existing is None else existing.weights
    if objectives.distil:
        teacher = load_trained(settings.teacher.expanduser()) if settings.teacher else load_configured_prior(job)
        weights_hash = f"{weights_hash} teacher {teacher.compute_hash()}"
        teacher.move_to_device(device, dtype)
    trainable, objectives = build_trainable_model(
        job, existing, (teacher and teacher.channels) or dataset.channels, objectives
    )
    prior = trainable.prior
    if isinstance(dataset, MixtureDataset) and not prior.fixed_sigma:
        raise UserError("dataset=mixture has numbers, not images; use network=potential_1d")
    if trainable.is_frozen:
        prior.move_to_device(device, dtype)
    elif dtype != torch.float32:
        prior.mixed_precision = dtype
    channels, tile = prior.channels or dataset.channels, prior.tile or (teacher.tile if teacher else None)
    crop = min(tile) if tile else max(min(settings.crop, dataset.median_size) // prior.multiple, 1) * prior.multiple

    with _open_training_run(job, device, precision, weights_hash, dataset.compute_digest()) as directory:
        trainer = Trainer(trainable.trained, settings, device, dtype)
        if settings.graphs and device.type == "cuda" and isinstance(trainer.model, CompactPrior):
            torch.backends.cudnn.benchmark = True
            prior.recorded = compile_for_training(prior.network, dtype, fuse=settings.compile)
        held_out = [convert_channels(image, channels)[None].to(device) for image in dataset.validation_images]
        loop = _TrainingLoop(directory, settings, trainable, trainer, held_out, crop)
        seed = partial(derive_seed, job.options.seed, trainer.steps)
        workers = get_default_worker_count(device) if settings.workers is None else settings.workers

        def stream_batches(worker: int) -> Iterator[TrainingBatch]:
            refresh_rate = WORKER_REFRESH_RATE if workers > 1 else REFRESH_RATE
            build_sampler = partial(dataset.build_sampler, crop, channels, refresh_rate=refresh_rate)
            crops = build_sampler(settings.augment, seed("patches", worker))
            grainless = build_sampler(replace(settings.augment, looks=0), seed("grainless", worker))
            return iterate_batches(objectives, crops, grainless, seed("examples", worker))

        training_loss = TrainingLoss(objectives, _build_default_solver, teacher, device, seed("noise"))
        with (
            open_wandb_run(job.options.wandb, directory.path, job.config, ["train", job.name("dataset")]) as logger,
            closing(load_batches(stream_batches, workers, device)) as batches,
        ):
            logger.axis("step")
            loop.run(training_loss, batches, logger)
            loop.export_results()
    last = loop.history[-1]
    show_table("Held-out scores", list(last), [last])
    if settings.get_progress(trainer.steps, last["seconds"]) < 1:
        print_message("Paused; run the same command to resume.")
    print_message(f"Use it with: {trainable.format_usage(directory.path)}")
