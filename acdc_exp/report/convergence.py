"""Figures of how a run converged, from its directory."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from acdc_exp.report.plots import Curve, plot_curves

ROUNDING = 1e-12  # of the objective, below which a margin's sign means nothing
RATES = {
    "‖∇F‖": ("gradient_norm", "gradient_bound"),
    "‖Δ‖": ("step_length", "step_bound"),
}


def _histories(directory: Path) -> list[pd.DataFrame]:
    history = pd.read_csv(directory / "history.csv", dtype={"image": str})
    return [rows for _, rows in history.groupby("image", sort=False)]


def plot_rates(directory: Path, path: Path, images: int) -> None:
    """PnP-PGD's running minima under their bounds, which begin at the second step."""
    curves = []
    for history in _histories(directory)[:images]:
        name, rows = history["image"].iloc[0], history[1:]
        for label, (value, bound) in RATES.items():
            curves.append(Curve(name, f"least {label}", rows["iteration"], rows[value].cummin()))
            curves.append(Curve(name, f"bound on {label}", rows["iteration"], rows[bound]))
    plot_curves(path, curves, xscale="log", yscale="log", xlabel="K")


def certificates(directory: Path) -> dict[str, float]:
    """Over all images and steps of a PnP-PGD run: how often the descent inequality and the two bounds failed."""
    steps = violations = 0
    least = np.inf
    for history in _histories(directory):
        rows = history[1:]
        slack = ROUNDING * rows["objective"].abs().clip(lower=1)
        broken = rows["descent_margin"] < -slack
        for value, bound in RATES.values():
            broken |= rows[value].cummin() > rows[bound] * (1 + 1e-6) + np.sqrt(slack)
        steps, violations, least = steps + len(rows), violations + broken.sum(), min(least, rows["certificate"].min())
    return {"steps": steps, "violations": int(violations), "least_certificate": least}


def plot_residuals(directory: Path) -> None:
    """ADMM's residuals, as means over the images."""
    means: Mapping[str, Sequence[float]] = json.loads((directory / "curves.json").read_bytes())
    names = {"primal_residual": "RMS of x − z", "change": "change of x, z and u", "sigma": "σ"}
    curves = [
        Curve("Residuals", label, range(1, len(means[key]) + 1), means[key])
        for key, label in names.items()
        if key in means
    ]
    if curves:
        plot_curves(directory / "figures" / "residuals", curves, yscale="log", xlabel="iteration")
