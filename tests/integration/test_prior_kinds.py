"""Flow, latent and deepinv priors through the command line and the Python API."""

from types import SimpleNamespace

import pytest
import torch
from helpers import make_job, photographs, run, table
from prior_helpers import TINY_UNET, save_ldm_pipeline

import acdc_exp
from acdc_exp.config.compose import make_text_override
from acdc_exp.core.errors import UserError
from acdc_exp.core.tensors import psnr
from acdc_exp.operators import Inpainting
from acdc_exp.priors.checkpoint import load_trained
from acdc_exp.priors.diffusion import FlowPrior
from acdc_exp.runs.dry_run import count_calls


class VelocityNetwork(torch.nn.Module):
    """The flow-matching velocity that corresponds to a denoiser."""

    def __init__(self, denoiser):
        super().__init__()
        self.denoiser = denoiser

    def forward(self, x, timesteps):
        t = timesteps.view(-1, 1, 1, 1) / 1000
        return SimpleNamespace(sample=(x - self.denoiser(x / (1 - t), t / (1 - t))) / t)


def test_acdc_on_a_flow_prior_equals_acdc_on_its_denoiser():
    denoiser, flow = load_trained(), FlowPrior(TINY_UNET | {"sample_size": None}, {})
    flow.network = VelocityNetwork(denoiser)
    truth, operator = photographs(32, 32)[1:2], Inpainting((torch.rand(1, 1, 32, 32) > 0.7).float())
    options = {"schedule": "annealed", "denoiser": "acdc_tweedie", "budget": 0.5}
    expected, image = (acdc_exp.restore(operator(truth), operator, 0.02, prior=p, **options) for p in (denoiser, flow))
    torch.testing.assert_close(image, expected, atol=1e-3, rtol=0)
    assert psnr(image, truth) > psnr(operator(truth), truth) + 5


@pytest.mark.parametrize(
    ("overrides", "nfe"),
    [
        (("baseline=psld", "baseline.steps=3"), 11),
        (("baseline=latent_daps", "budget=0.04", "baseline.mcmc_steps=2"), 10),
    ],
)
def test_eval_runs_a_latent_solver_at_the_cost_of_its_dry_run(photos, tmp_path, overrides, nfe):
    save_ldm_pipeline(tmp_path / "model")
    overrides = "task=sr", "prior=diffusers", make_text_override("prior.path", tmp_path / "model"), *overrides
    rows = table(run(photos, tmp_path / "out", "dataset.size=16", "precision=fp32", *overrides) / "metrics.csv")
    assert {(row["status"], int(row["nfe"])) for row in rows} == {("ok", nfe)}
    assert count_calls(make_job(*overrides)) == nfe


@pytest.mark.parametrize("baseline", ["acdc", "dps"])
def test_eval_rejects_a_pixel_space_solver_on_a_latent_prior(photos, tmp_path, baseline):
    save_ldm_pipeline(tmp_path / "model")
    with pytest.raises(UserError, match="baseline=psld or latent_daps"):
        run(
            photos,
            tmp_path / "out",
            "prior=diffusers",
            make_text_override("prior.path", tmp_path / "model"),
            f"baseline={baseline}",
        )


def test_eval_runs_a_deepinv_denoiser_by_name(photos, tmp_path):
    overrides = "task=denoise", "task.noise_std=0.4", "dataset.size=24"
    median = "prior=deepinv", "prior.model=MedianFilter", "+prior.options.kernel_size=3"
    scores = [
        float(table(run(photos, tmp_path / name, *overrides, *method) / "metrics.csv")[1]["psnr"])
        for name, method in {"median": median, "noisy": ["baseline=first_guess"]}.items()
    ]
    assert scores[0] > scores[1] + 2
