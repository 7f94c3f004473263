"""The scores of Shrestha and Fu (ICLR 2026, Tables 1, 4 and 5), and whether a run has their settings.

The `nfe` column is not from the paper's tables. It is counted from each method's published settings.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import pandas as pd

from acdc_exp.config.compose import load_default_settings
from acdc_exp.config.settings import without
from acdc_exp.core.errors import UserError
from acdc_exp.report.collect import Experiment
from acdc_exp.report.labels import ADMM_NAMES, BASELINE_NAMES, get_method_key

PUBLISHED_NOTE = (
    "Published rows are from Shrestha and Fu (ICLR 2026). Their 100 images are an unpublished sample of each dataset, "
    "and their priors are others (diffusion models of FFHQ and ImageNet, or DRUNet for DPIR), so those rows are "
    "neither paired with the others nor ranked. Their NFE is counted from the published settings."
)


@cache
def _read_scores() -> dict[tuple[str, str, str], dict[str, float]]:
    table = pd.read_csv(Path(__file__).with_name("published.csv"), index_col=["task", "dataset", "method"])
    return table.to_dict("index")


def _has_default_settings(experiment: Experiment, group: str, name: str) -> bool:
    task, settings = experiment.identity["task"]["name"], experiment.identity[group]
    expected = load_default_settings(group, name, task) | {"path": None}  # the user names the file of the bkse weights
    if (name, task, settings.get("least_sigma")) == ("dpir", "sr", 0.03137):
        expected["least_sigma"] = 0.03137  # older runs stored the value for the paper's factor of 4, not null
    return expected | settings | {"path": None} == expected  # an earlier release had fewer keys


def _look_up_scores(experiment: Experiment, method: str) -> dict[str, float]:
    """Empty unless the experiment has the paper's task, dataset and image size."""
    task, dataset = experiment.identity["task"]["name"], experiment.identity["dataset"]
    scores = _read_scores().get((task, dataset["name"], method), {})
    is_same_size = dataset["size"] == 256 and not experiment.identity.get("crop")
    return scores if scores and is_same_size and _has_default_settings(experiment, "task", task) else {}


def get_published_scores(experiment: Experiment) -> dict[str, float]:
    """The paper's scores for this method, if the image count, the prior and the method's settings are the paper's."""
    identity, method = experiment.identity, get_method_key(experiment)
    baseline = identity["baseline"]["name"]
    choices = {"baseline": baseline} | ({"denoiser": method, "schedule": "paper"} if baseline == "acdc" else {})
    scores = _look_up_scores(experiment, method)
    is_comparable = (
        scores
        and len(experiment.inputs) == 100
        and identity["prior"]["name"] == ("drunet" if baseline == "dpir" else identity["dataset"]["name"])
        and "term" not in identity
        and all(_has_default_settings(experiment, group, name) for group, name in choices.items())
    )
    return without(scores, "nfe") if is_comparable else {}


def get_published_rows(experiment: Experiment, methods: Sequence[str]) -> dict[str, dict[str, float]]:
    """The paper's scores and NFE for the experiment's task and dataset, by the display name of each of `methods`."""
    for method in set(methods) - (available := {key[2] for key in _read_scores()}):
        raise UserError(f"report.published names {method}; choose from {', '.join(sorted(available))}")
    rows = {(BASELINE_NAMES | ADMM_NAMES)[method]: _look_up_scores(experiment, method) for method in methods}
    return {name: scores for name, scores in rows.items() if scores}
