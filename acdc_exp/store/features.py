"""The stored network features of a run's images, and the set metrics that are computed from them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from acdc_exp.core.files import write_atomically
from acdc_exp.metrics.catalog import METRICS, Metric

CONVENTIONAL_SAMPLE_COUNT = 50_000


def save_features(path: Path, features: Mapping[str, np.ndarray]) -> None:
    """`features` has one vector for "truth" and one for each run, by its number or as "mean" or "chosen"."""
    with write_atomically(path) as file:
        np.savez(file, allow_pickle=False, **features)


def _load_features(path: Path) -> dict[str, np.ndarray]:
    with np.load(path) as features:
        return dict(features)


def compute_set_metric(metric: Metric, files: Sequence[Path], kind: str) -> float:
    """The distance of the results from the ground truth, over the images whose feature `files` are given.

    `kind` is "mean", "chosen", or "" for the average over the single runs. NaN: under two images, or a file is lost.
    """
    try:
        images = list(map(_load_features, files))
    except (OSError, ValueError, EOFError, BadZipFile):
        return math.nan
    if len(images) < 2 or metric.distance is None:
        return math.nan
    features = {key: np.stack([image[key] for image in images]).astype(float) for key in images[0]}
    runs = [kind] if kind else filter(str.isdigit, features)
    return float(np.mean([metric.distance(features[run], features["truth"]) for run in runs]))


def describe_sample_bias(metric_names: Iterable[str], image_count: int) -> str | None:
    """A warning for Fréchet distances on fewer images than is conventional."""
    headings = [METRICS[name].heading for name in metric_names if name in ("fid", "fd_dino")]
    if not headings or image_count >= CONVENTIONAL_SAMPLE_COUNT:
        return None
    return f"{' and '.join(headings)} on {image_count} images: biased upward, and comparable only at this sample size."
