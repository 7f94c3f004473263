from functools import partial

import numpy as np
import pytest
import torch
from helpers import CPU, make_job, make_problem, manifest, photographs, run, states, table, write_photographs
from torch import Tensor

from acdc_exp.cli import run_job
from acdc_exp.config.compose import compose_config, make_text_override
from acdc_exp.config.settings import bind_target, call
from acdc_exp.core.errors import NotApplicable, UserError
from acdc_exp.likelihoods import WhiteGaussian
from acdc_exp.mmse.regulariser import invert
from acdc_exp.operators import LinearOperator
from acdc_exp.priors.checkpoint import load_trained
from acdc_exp.priors.mixture import Mixture
from acdc_exp.report.convergence import certificates
from acdc_exp.solvers.base import Problem

GAUSSIAN, LAPLACE = (Mixture(family, [0.5, 0.5], [-2, 2], 1) for family in ("gaussian", "laplace"))
PGD = ("baseline=pgd", "denoiser=mmse")


def build_potential(network, channels=1, *overrides):
    settings = compose_config([f"network={network}", *overrides])["network"]
    return call(bind_target(settings, "network"), channels=channels)


def stack_traces(steps):
    return {key: torch.stack([step.trace[key] for step in steps]).flatten(1) for key in steps[0].trace}


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (1, 1, 2, 2)])
def test_invert_rejects_points_outside_network_range(shape):
    network = build_potential("potential_1d", 1, "network.convex=true").move_to_device(CPU, torch.float64)
    with pytest.raises(UserError, match="outside"):
        invert(partial(network.with_potential, sigma=1.0), torch.full(shape, 1e3, dtype=torch.float64))


class Gain(LinearOperator):
    def __init__(self, gain, start):
        super().__init__()
        self.gain, self.start = gain, start

    def forward(self, x: Tensor):
        return self.gain * x

    adjoint = forward

    def first_guess(self, y):
        return torch.full_like(y, self.start)


@pytest.mark.parametrize(
    ("prior", "iterates", "objectives", "gradient"),
    [
        (GAUSSIAN, (0.4835208, 1.2540926, 1.4070940), (2.3869805, 2.0462947), 0.6618689),
        (LAPLACE, (0.4751968, 1.2420534, 1.3951653), (2.4103684, 2.0731007), 0.6602874),
    ],
)
def test_pgd_matches_reference_iterates(prior, iterates, objectives, gradient):
    problem = Problem(torch.ones(1, 1, 1, 1), Gain(0.9, -3), WhiteGaussian(1), (1, 1, 1, 1))
    steps = states(make_job(*PGD, "denoiser.sigma=1", "schedule.anneal=200"), problem, prior)
    assert [steps[k].estimate.item() for k in (0, 1, 199)] == pytest.approx(iterates, abs=1e-6)
    assert [steps[k].trace["objective"].item() for k in (0, 199)] == pytest.approx(objectives, abs=1e-6)
    assert steps[0].trace["gradient_norm"].item() == pytest.approx(gradient, abs=1e-6)


def test_pgd_rescales_or_rejects_large_operator_norm():
    """Unguarded, this iteration is x ← −1.35x."""
    problem, prior = (
        Problem(torch.zeros(1, 1, 1, 1), Gain(2.5**0.5, 1), WhiteGaussian(1), (1, 1, 1, 1)),
        Mixture("gaussian", [1], [0], 3),
    )
    *_, last = states(make_job(*PGD, "denoiser.sigma=1"), problem, prior)
    assert last.estimate.abs() < 1e-6 and last.trace["lipschitz"].item() == pytest.approx(0.9801)
    with pytest.raises(NotApplicable, match="below 1"):
        states(make_job(*PGD, "denoiser.sigma=1", "denoiser.rescale=false"), problem, prior)


@pytest.mark.parametrize("task", ["circular_blur", "motion_blur", "inpaint_random", "sr", "ct"])
@pytest.mark.parametrize("kind", ["gaussian", "laplace", "convex"])
def test_pgd_satisfies_descent_and_rate_bounds(task, kind):
    if kind == "convex":
        overrides = "network.convex=true", "network.widths=[4,4,4,4]", "network.side=12", "network.log_init=-2"
        prior = build_potential("potential_mnist", 3, *overrides).move_to_device(CPU, torch.float32)
    else:
        prior = Mixture(kind, [1, 2], [-0.5, 0.5], 0.2)
    job = make_job(*PGD, f"task={task}", "denoiser.sigma=0.4", "schedule.anneal=40")
    logged = stack_traces(states(job, make_problem(job, photographs(12, 12)), prior))
    objective, step, gradient = (logged[key] for key in ("objective", "step_length", "gradient_norm"))
    lipschitz, count = logged["lipschitz"][0], torch.arange(1, 40)[:, None]
    bound = (2 * (objective[0] - objective[1:]) / ((1 - lipschitz) * count)).sqrt()
    assert (lipschitz < 1).all() and (objective[0] > objective[-1]).all() and logged["certificate"][1:].min() > -1e-9
    assert (objective[1:] <= objective[:-1] - (1 - lipschitz) / 2 * step[1:] ** 2 + 1e-9).all()
    assert (step[1:].cummin(0).values <= bound).all() and torch.allclose(logged["step_bound"][1:], bound)
    assert (gradient[1:].cummin(0).values <= logged["gradient_bound"][1:]).all()


@pytest.mark.parametrize("network", ["potential_mnist", "potential_local"])
def test_certificate_equals_objective_decrease(network):
    prior = build_potential(network, 1, "network.log_init=null").move_to_device(CPU, torch.float32)
    job = make_job(*PGD, "task=circular_blur", "schedule.anneal=3")
    problem = make_problem(job, photographs(28, 28)[:1, :1])
    _, before, after = states(job, problem, prior)
    step = after.estimate - before.estimate
    expected = (step.square().sum() - problem.operator(step).square().sum()) / 2 + after.trace["certificate"]
    assert (before.trace["objective"] - after.trace["objective"]).item() == pytest.approx(expected.item(), abs=1e-6)


def test_potential_networks_have_published_sizes():
    assert build_potential("potential_mnist").network.hidden[-1].weight.shape == (64, 64, 7, 7)
    network = build_potential("potential_ct").network
    assert network.hidden[-1].weight.shape == (64, 64, 16, 16) and network.skips[-1].weight.shape == (64, 1, 16, 16)


def test_convex_potential_stays_convex_and_rejects_misuse(tmp_path):
    photos = write_photographs(tmp_path / "photos", size=(28, 28))
    small = "network.widths=[4,4,4,4]", "network.convex=true", "train.steps=60", "train.batch=2", "train.rate=0.01"
    trained = run(photos, tmp_path / "net", "mode=train", "network=potential_mnist", *small)
    weights = torch.cat([weight.flatten() for weight in load_trained(trained).network.chain_weights()])
    assert weights.min() == 0 < weights.max()
    prior = make_text_override("prior.path", trained)
    assert certificates(run(photos, tmp_path / "pgd", *PGD, prior))["violations"] == 0
    assert manifest(run(photos, tmp_path / "admm", "denoiser=mmse", prior))["state"] == "complete"
    for index, (overrides, message) in enumerate(
        [
            ([prior], "use denoiser=mmse"),
            ([*PGD, prior, "dataset.size=20"], "28 pixels"),
            ([*PGD, "denoiser.sigma=1"], "potential_"),
        ]
    ):
        with pytest.raises(UserError, match=message):
            run(photos, tmp_path / str(index), *overrides)


def run_experiment(name, out, *overrides):
    run_job(compose_config([f"+experiment={name}", "wandb.mode=disabled", make_text_override("out", out), *overrides]))
    figures = {file.name for file in (out / "figures").iterdir()}
    assert len(figures) == 6 and all(table(out / "figures" / name) for name in figures if name.endswith(".csv"))
    return table(out / "scores.csv")


def test_scalar_study_learns_exact_regulariser(tmp_path):
    rows = run_experiment("mmse_1d", tmp_path, "~study.mixtures.one", "~study.mixtures.three", "train.batch=400")
    assert len(rows) == 2 and all(float(row["regulariser_error"]) < 0.2 for row in rows)


def test_mnist_study_runs_and_resumes(tmp_path):
    digits = (127.5 * (photographs(28, 28).flatten(0, 1) + 1)).to(torch.uint8).numpy()
    np.savez(tmp_path / "digits.npz", x_train=digits[:6], x_test=digits[6:])
    quick = make_text_override("dataset.path", tmp_path / "digits.npz"), "train.steps=3", "schedule.anneal=5"
    rows = run_experiment("mmse_mnist", tmp_path / "out", *quick)
    assert [(row["method"], row["images"]) for row in rows[1:]] == [("observed", "3"), ("PnP-PGD", "3")]
    assert run_experiment("mmse_mnist", tmp_path / "out", *quick) == rows


def test_ct_study_runs_on_phantoms(tmp_path, capsys):
    quick = "dataset.size=24", "dataset.limit=2", "train.steps=2", "study.diffusion_steps=2", "study.cutoffs=[0.5,1]"
    rows = run_experiment("mmse_ct", tmp_path, *quick, "schedule.anneal=4")
    assert [row["method"] for row in rows] == ["FBP", "FBP, Hann window", "PnP-PGD", "AC-DC"] * 2
    assert "synthetic phantoms" in capsys.readouterr().out
