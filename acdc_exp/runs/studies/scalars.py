"""The experiment on 1-D mixtures: the learned regulariser beside the exact one."""

from pathlib import Path

import torch
from torch import Tensor

from acdc_exp.config.job import Job
from acdc_exp.config.settings import Settings, bind_target
from acdc_exp.mmse.regulariser import from_energy, from_envelope, from_potential, invert, lower_envelope
from acdc_exp.priors.checkpoint import load_trained
from acdc_exp.priors.mixture import Mixture
from acdc_exp.priors.potential import PotentialPrior
from acdc_exp.report.plots import Curve, plot_curves
from acdc_exp.runs import train
from acdc_exp.store.records import Row

PLOT_RADIUS = 4  # of the plots, and of the inputs z on which the error is measured


def _make_grid(radius: float) -> Tensor:
    return torch.linspace(-radius, radius, 401, dtype=torch.float64).view(-1, 1, 1, 1)


@torch.no_grad()
def compute_regulariser_error(mixture: Mixture, learned: PotentialPrior) -> float:
    """The largest gap at the points that the network gives for |z| ≤ 4, once its arbitrary offset is removed."""
    sigma, z = learned.architecture["sigma"], _make_grid(PLOT_RADIUS)
    x, potential = learned.with_potential(z, sigma)
    preimage, _ = invert(lambda z: mixture.with_potential(z, sigma), x)
    gap = from_potential(z, x, potential) - from_energy(lambda z: mixture.energy(z, sigma), sigma, preimage, x)
    return float((gap - gap.mean()).abs().max())


@torch.no_grad()
def _build_curves(name: str, mixture: Mixture, learned: PotentialPrior) -> tuple[list[Curve], list[Curve]]:
    """Sweeping z draws φ at ψ(z) with no inversion. φ is divided by σ², which makes it comparable with f_X."""
    sigma, z = learned.architecture["sigma"], _make_grid(2 * PLOT_RADIUS)

    def curve(row: str, series: str, x: Tensor, y: Tensor) -> Curve:
        shown = x.abs() <= PLOT_RADIUS
        return Curve(f"{name}, {row}", series, x[shown], y[shown] - y[shown].min() if shown.any() else [])

    exact_x, (learned_x, potential) = mixture(z, sigma), learned.with_potential(z, sigma)
    exact = from_energy(lambda z: mixture.energy(z, sigma), sigma, z, exact_x)
    envelope_x = exact_x[::5]
    envelope = from_envelope(lambda z: mixture.energy(z, sigma), sigma, envelope_x)
    fitted = from_potential(z, learned_x, potential)
    return [
        curve("exact", "f_X", z, mixture.energy(z, 0)),
        curve("exact", "φ", exact_x, exact / sigma**2),
        curve("exact", "upper envelope of f_Z", envelope_x, envelope / sigma**2),
        curve("exact", "f_Z", z, mixture.energy(z, sigma)),
    ], [
        curve("learned", "f_X", z, mixture.energy(z, 0)),
        curve("learned", "φ", learned_x, fitted / sigma**2),
        curve("learned", "lower envelope of φ", z, lower_envelope(z, learned_x, fitted) / sigma**2),
    ]


def run_scalar_study(config: Settings, out: Path) -> list[Row]:
    rows = []
    for family in ("gaussian", "laplace"):
        top: list[Curve] = []
        bottom: list[Curve] = []
        for name, components in config["study"]["mixtures"].items():
            dataset, directory = config["dataset"] | components | {"family": family}, out / f"{family}_{name}"
            train.run(Job(train.Options, config | {"mode": "train", "dataset": dataset, "out": str(directory)}))
            mixture, prior = (
                bind_target(dataset, "dataset")(),
                load_trained(directory).move_to_device(torch.device("cpu"), torch.float64),
            )
            assert isinstance(prior, PotentialPrior)
            exact, learned = _build_curves(f"{family.title()} {name}", mixture, prior)
            top, bottom = top + exact, bottom + learned
            rows.append({"prior": directory.name, "regulariser_error": compute_regulariser_error(mixture, prior)})
        columns = len(config["study"]["mixtures"])
        plot_curves(
            out / "figures" / family,
            top + bottom,
            columns,
            {"upper envelope of f_Z"},
            xlim=(-PLOT_RADIUS, PLOT_RADIUS),
            ylim=(-0.1, 2),
        )
    return rows
