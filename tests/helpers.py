import csv
import json
import os
import subprocess
import sys
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import skimage.data
import torch
from PIL import Image

from acdc_exp.cli import run_job
from acdc_exp.config.build import build_solver, build_task
from acdc_exp.config.compose import compose_config, make_text_override
from acdc_exp.config.job import Job
from acdc_exp.core.random import BatchGenerator
from acdc_exp.engine import run as engine
from acdc_exp.operators import Inpainting
from acdc_exp.priors.adm import VARIANTS, unet_config
from acdc_exp.priors.diffusion import DiffusionPrior
from acdc_exp.priors.wrappers import wrap_prior
from acdc_exp.runs import evaluate

ROOT = Path(__file__).parent.parent
SHARED = Path(os.environ.get("ACDC_TEST_DATA", ROOT.parent / "shared" / "data"))
CPU = torch.device("cpu")
LINEAR_TASKS = ["sr", "gaussian_blur", "motion_blur", "inpaint_box", "inpaint_random", "denoise", "circular_blur", "ct"]
TASKS = [*LINEAR_TASKS, "hdr", "phase_retrieval", "saturated_blur", "compression_quantization"]


def gaussian_prior(std=0.3, mean=0.0):
    """The exact denoiser of N(mean, std²)."""
    return lambda x, sigma: mean + std**2 / (std**2 + sigma**2) * (x - mean)


def build_noise_dependent_operator(noise_std):
    return Inpainting(torch.tensor(1.0 if noise_std == 0.07 else torch.nan))


def small_adm():
    """The FFHQ network's layout, narrow and with random weights."""
    return DiffusionPrior(unet_config(VARIANTS["ffhq"]._replace(width=32)) | {"sample_size": 32}, {})


class ZeroGenerator(BatchGenerator):
    """Draws only zeros, which turns a linear sampler into its own mean."""

    def __init__(self):
        super().__init__([0])

    def like(self, x):
        return torch.zeros_like(x)


@cache
def _photographs():
    return skimage.data.astronaut(), skimage.data.chelsea(), skimage.data.coffee()


def write_photographs(folder, names=("a.png", "b.png", "c.png"), size=(24, 24)):
    folder.mkdir(parents=True, exist_ok=True)
    for index, name in enumerate(names):
        Image.fromarray(np.roll(_photographs()[index % 3], 40 * (index // 3), 1)).resize(size).save(folder / name)
    return folder


def photographs(height=24, width=24):
    pictures = [np.array(Image.fromarray(picture).resize((width, height))) for picture in _photographs()]
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2).contiguous() / 127.5 - 1


def job_of(config, in_sweep=False):
    return Job(evaluate.Options, config, in_sweep)


@cache
def make_job(*overrides):
    return job_of(compose_config(["sizes=px32", *overrides]))


def published_job(*overrides):
    return make_job("preset=published", *overrides)


def make_problem(job, truth, names=None):
    names = names or [f"{index}.png" for index in range(len(truth))]
    return build_task(job.groups["task"]).simulate(truth, names, job.options.seed)


def run_solver(job, problem, prior, noise=None):
    return engine.run(build_solver(job.groups, CPU), problem, prior, noise or BatchGenerator(range(problem.shape[0])))


@torch.no_grad()
def states(job, problem, prior, noise=None):
    solver = build_solver(job.groups, CPU)
    return list(solver(problem, wrap_prior(prior), noise or BatchGenerator(range(problem.shape[0]))))


def dense_matrix(operator, shape):
    """The matrix of a linear operator on one image, in float64."""
    basis = torch.eye(int(np.prod(shape))).view(-1, *shape)
    return torch.stack([operator(column[None]).flatten() for column in basis], 1).double()


def arguments(photos, out, *overrides):
    """A quick job on a directory."""
    quick = ["dataset=folder", "prior=compact", "sizes=px32", "metrics=[psnr]", "wandb.mode=disabled"]
    given = {override.partition("=")[0] for override in overrides}
    quick = [override for override in quick if override.partition("=")[0] not in given]
    return [*quick, make_text_override("dataset.path", photos), make_text_override("out", out), *overrides]


def run(photos, out, *overrides, in_sweep=False):
    run_job(compose_config(arguments(photos, out, *overrides)), in_sweep)
    return out


def acdc(*words, cwd=None):
    return subprocess.run(
        [sys.executable, "-m", "acdc_exp", *words], capture_output=True, text=True, cwd=cwd, timeout=600
    )


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def manifest(folder):
    return json.loads((folder / "run.json").read_text())


def reference_normal(name, shape):
    return torch.from_numpy(np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape).astype("float32"))


def reference_weights(keys_file, gain):
    """The synthetic weights under which the reference outputs were computed."""
    weights = {}
    for row in table(keys_file):
        key, shape = row["key"], tuple(map(int, row["shape"].split("x")))
        normal = reference_normal(key, shape)
        if len(shape) > 1:
            weights[key] = normal.mul_(gain / np.sqrt(np.prod(shape[1:])))
        else:
            weights[key] = 0.1 * normal + key.endswith("weight")
    return weights


PHOTO = np.array(Image.fromarray(skimage.data.astronaut()).reduce(2))[:96, 60:180]
KERNEL = np.array([[1, 2, 0, 0], [0, 3, 4, 0], [0, 0, 5, 6]]) / 21


def restore(source, out, *overrides):
    paths = make_text_override("input", source), make_text_override("out", out)
    run_job(compose_config(["mode=restore", "wandb.mode=disabled", *paths, *overrides]))
    return out


def round_trip(tmp_path, pixels, *overrides, name="in.png"):
    Image.fromarray(np.clip(np.round(pixels), 0, 255).astype("uint8")).save(tmp_path / name)
    return np.array(Image.open(restore(tmp_path / name, tmp_path / "out", *overrides) / "restored" / "in.png"))
