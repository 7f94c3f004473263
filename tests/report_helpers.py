"""Synthetic run directories, and user code that tests name by its dotted path."""

import json
from unittest.mock import patch

import numpy as np
import torch
from helpers import job_of, table

from acdc_exp.cli import run_job
from acdc_exp.config.compose import compose_config
from acdc_exp.core.files import write_csv
from acdc_exp.store.run_directory import describe_job


def report(root, *overrides, **options):
    """Run mode=report, and return the rows of report.csv. `options` are keys under `report`."""
    config = compose_config(["mode=report", "wandb.mode=disabled", *overrides])
    run_job(config | {"input": str(root), "report": config["report"] | options})
    return table(root / "report" / "report.csv")


def report_tables(root):
    """`report` without the figures, which take most of its time."""
    with patch("acdc_exp.runs.report.MAX_ILLUSTRATED_TABLES", 0):
        return report(root)


def write_fake_run(directory, psnr, *overrides, weights="w", digest="d", seed=0, state="complete", nfe=5, **columns):
    """A run directory with one image for each value of `psnr` and of the other `columns`."""
    job = job_of(compose_config(["preset=published", *overrides]) | {"seed": seed})
    names = [f"{index}.png" for index in range(len(psnr))]
    rows = [
        {"image": name, "run": 0, "psnr": psnr[index], "nfe": nfe, "seconds": 1, "status": "ok"}
        | {key: values[index] for key, values in columns.items()}
        for index, name in enumerate(names)
    ]
    write_csv(directory / "metrics.csv", list(rows[0]), rows)
    manifest = describe_job(job, job.identity()) | {"state": state, "weights": weights, "precision": "fp32"}
    manifest |= {"images": names, "inputs": dict.fromkeys(names, digest)}
    manifest |= {"selection": {"count": len(names), "names": len(names)}}
    (directory / "run.json").write_text(json.dumps(manifest))


def load_prior_that_diverges_on_white(path):
    return lambda x, sigma: torch.where(x.mean((1, 2, 3), keepdim=True) > 0.7, torch.inf, x)


def compute_max_error(images, truths):
    return np.abs(images.numpy() - truths.numpy()).max((1, 2, 3))


def compute_batch_mean(images, truths):
    return (images - truths).mean()
