import pytest
from helpers import table

from acdc_exp.cli import run_job
from acdc_exp.config.compose import compose_config, make_text_override
from acdc_exp.core.errors import UserError


def run_experiment(output_directory, *overrides):
    run_job(compose_config(["+experiment=posterior", make_text_override("out", output_directory), *overrides]))
    return table(output_directory / "scores.csv")


def test_pnpdm_defaults_recover_posterior_mean_and_variance(tmp_path):
    rows = run_experiment(tmp_path, "baseline=pnpdm", "study.budgets=[1]", "~study.priors.gaussian")
    assert [row["method"] for row in rows] == ["exact", "pnpdm"] * 2
    for row in rows:
        assert float(row["mean_error"]) < 0.25 and float(row["variance_ratio"]) == pytest.approx(1, abs=0.2)
    assert len(table(tmp_path / "figures" / "wasserstein.csv")) == 2


def test_posterior_experiment_scales_budget_and_skips_inapplicable_solvers(tmp_path, capsys):
    overrides = "study.methods=[pnp_flow,snore]", "study.budgets=[0.01]", "study.size=2", "~study.priors.mixture"
    _, flow, snore = run_experiment(tmp_path, *overrides, "~study.tasks.gaussian_blur")
    assert (flow["nfe"], snore["nfe"]) == ("10", "") and "skipped snore" in capsys.readouterr().err
    assert float(flow["variance_ratio"]) < 0.8  # it averages five denoised images


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("+study.tasks.hdr.noise_std=0.1", "linear operator"),
        ("study.size=5", "lower study.size"),
        ("study.methods=[x]", "choose from"),
    ],
)
def test_posterior_experiment_rejects_invalid_study(tmp_path, override, message):
    with pytest.raises(UserError, match=message):
        run_experiment(tmp_path, override, "study.samples=2")
