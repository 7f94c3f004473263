import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import gaussian_prior
from prior_helpers import TINY_UNET, save_pipeline, update_config

from acdc_exp.core.errors import UserError
from acdc_exp.denoisers.ode import integrate_euler
from acdc_exp.priors.checkpoint import load_trained, save_prior
from acdc_exp.priors.diffusion import DiffusionPrior, load_diffusers


@pytest.mark.parametrize("prediction", ["epsilon", "v_prediction", "sample"])
@pytest.mark.parametrize("betas", ["scaled_linear", "squaredcos_cap_v2"])
def test_ddpm_prior_matches_the_diffusers_scheduler(tmp_path, prediction, betas):
    pipeline = save_pipeline(tmp_path, prediction_type=prediction, beta_schedule=betas, clip_sample=False)
    x, time = torch.randn(2, 3, 8, 8), 300
    alpha = pipeline.scheduler.alphas_cumprod[time].item()
    expected = pipeline.scheduler.step(pipeline.unet(x, time).sample, time, x).pred_original_sample
    denoised = load_diffusers(str(tmp_path))(x / math.sqrt(alpha), math.sqrt(1 / alpha - 1))
    torch.testing.assert_close(denoised, expected, atol=1e-3, rtol=0)


def test_ddpm_prior_uses_continuous_time_for_a_linear_schedule():
    prior = DiffusionPrior(TINY_UNET, {})
    for sigma in (0.01, 0.1, 10):
        assert prior.get_timestep(sigma) == pytest.approx(
            999 * (math.sqrt(0.01 + 39.8 * math.log1p(sigma**2)) - 0.1) / 19.9
        )
    np.testing.assert_allclose(np.exp(prior.log_sigmas[[49, 399, 999]]), [0.17277, 2.03085, 157.407], rtol=1e-4)


STD, MEAN = 0.3, 0.2


class OptimalNetwork(torch.nn.Module):
    """The regression of a target a·x₀ + b·n on the input c·x₀ + d·n, for x₀ ~ N(MEAN, STD²)."""

    def __init__(self, get_coefficients):
        super().__init__()
        self.get_coefficients, self.weight = get_coefficients, torch.nn.Parameter(torch.zeros(1))

    def forward(self, x, timesteps):
        a, b, c, d = self.get_coefficients(timesteps.double().view(-1, 1, 1, 1))
        return SimpleNamespace(sample=a * MEAN + (a * c * STD**2 + b * d) / (c**2 * STD**2 + d**2) * (x - c * MEAN))


def get_edm_coefficients(timestep, data_std, sign):
    """The training target (x₀ − c_skip·x)/c_out of Karras et al., table 1."""
    sigma = (4 * timestep).exp()
    norm = (sigma**2 + data_std**2).sqrt()
    c_skip, c_out = data_std**2 / norm**2, sign * sigma * data_std / norm
    return (1 - c_skip) / c_out, -c_skip * sigma / c_out, 1 / norm, sigma / norm


PARAMETERISATIONS = [
    ("EDMEulerScheduler", {}, lambda t: get_edm_coefficients(t, 0.5, 1)),
    (
        "EDMDPMSolverMultistepScheduler",
        {"sigma_data": 0.8, "prediction_type": "v_prediction"},
        lambda t: get_edm_coefficients(t, 0.8, -1),
    ),
    ("FlowMatchEulerDiscreteScheduler", {"shift": 3.0}, lambda t: (-1, 1, 1 - t / 1000, t / 1000)),
    ("FlowMatchEulerDiscreteScheduler", {"invert_sigmas": True}, lambda t: (1, -1, t / 1000, 1 - t / 1000)),
    ("FlowMatchHeunDiscreteScheduler", {"num_train_timesteps": 50}, lambda t: (-1, 1, 1 - t / 50, t / 50)),
    (
        "DPMSolverMultistepScheduler",
        {"use_flow_sigmas": True, "prediction_type": "flow_prediction"},
        lambda t: (-1, 1, 1 - t / 1000, t / 1000),
    ),
]


@pytest.mark.parametrize(("scheduler", "options", "get_coefficients"), PARAMETERISATIONS)
def test_load_diffusers_gives_the_exact_gaussian_denoiser(tmp_path, scheduler, options, get_coefficients):
    save_pipeline(tmp_path, scheduler, **options)
    prior, x = load_diffusers(str(tmp_path)), torch.randn(3, 3, 8, 11)
    prior.network = OptimalNetwork(get_coefficients)
    for sigma in (0.02, 0.5, 157.0, torch.tensor([0.05, 1, 9]).view(3, 1, 1, 1)):
        noisy = MEAN + (STD**2 + sigma**2) ** 0.5 * x
        torch.testing.assert_close(prior(noisy, sigma), gaussian_prior(STD, MEAN)(noisy, sigma), atol=2e-5, rtol=0)


@pytest.mark.parametrize(
    ("scheduler", "options"),
    [
        ("EDMEulerScheduler", {"sigma_data": 0.8}),
        ("EDMEulerScheduler", {"prediction_type": "v_prediction"}),
        ("FlowMatchEulerDiscreteScheduler", {"shift": 3.0}),
    ],
)
@torch.no_grad()
def test_euler_steps_of_the_prior_reproduce_the_diffusers_sampler(tmp_path, scheduler, options):
    pipeline = save_pipeline(tmp_path, scheduler, **options)
    scheduler, is_flow = pipeline.scheduler, "Flow" in scheduler
    scheduler.set_timesteps(sigmas=[0.8, 0.4, 0.1] if is_flow else torch.tensor([0.45, 0.6, 0.8]))  # EDM takes a ramp
    sigmas = (scheduler.sigmas / (1 - scheduler.sigmas) if is_flow else scheduler.sigmas)[:-1].tolist()
    x = sigmas[0] * torch.randn(2, 3, 8, 8)
    expected = x / (1 + sigmas[0]) if is_flow else x
    for timestep in scheduler.timesteps:
        scaled = expected if is_flow else scheduler.scale_model_input(expected, timestep)
        expected = scheduler.step(pipeline.unet(scaled, timestep).sample, timestep, expected).prev_sample
    prior = load_diffusers(str(tmp_path))
    torch.testing.assert_close(integrate_euler(prior, x, sigmas), expected, atol=1e-4, rtol=0)
    save_prior(tmp_path / "prior.safetensors", prior, {})  # in fp16
    torch.testing.assert_close(load_trained(tmp_path)(x, 1.0), prior(x, 1.0), atol=0.02, rtol=0)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("scheduler/scheduler_config.json", {"prediction_type": "flow"}, "prediction_type=flow"),
        ("scheduler/scheduler_config.json", {"rescale_betas_zero_snr": True}, "rescale_betas_zero_snr"),
        ("scheduler/scheduler_config.json", {"beta_schedule": "odd"}, "odd"),
        ("unet/config.json", {"num_class_embeds": 10}, "num_class_embeds=10"),
        ("unet/config.json", {"_class_name": "SD3Transformer2DModel"}, "SD3Transformer2DModel"),
        ("scheduler/scheduler_config.json", {"timestep_type": "continuous"}, "timestep_type=continuous"),
        ("unet/config.json", {"in_channels": 4}, "in_channels=4"),
        ("unet/config.json", {"layers_per_block": 2}, "missing"),
        ("model_index.json", {"vqvae": ["diffusers", "VQModel"]}, "no vqvae/config.json"),
    ],
)
def test_load_diffusers_rejects_an_unsupported_model_by_name(tmp_path, file, change, message):
    save_pipeline(tmp_path)
    update_config(tmp_path / file, change)
    with pytest.raises(UserError, match=message):
        load_diffusers(str(tmp_path))


def test_load_diffusers_rejects_a_variance_exploding_scheduler(tmp_path):
    import diffusers

    save_pipeline(tmp_path)
    diffusers.ScoreSdeVeScheduler().save_pretrained(tmp_path / "scheduler")
    with pytest.raises(UserError, match="ScoreSdeVeScheduler"):
        load_diffusers(str(tmp_path))


def test_prior_rejects_a_sigma_beyond_training(tmp_path):
    save_pipeline(tmp_path, beta_schedule="scaled_linear", beta_start=0.00085, beta_end=0.012)  # up to 14.6
    prior, colour, grey = load_diffusers(str(tmp_path)), torch.zeros(1, 3, 8, 8), torch.zeros(1, 1, 8, 8)
    assert prior(colour, 14).isfinite().all() and prior(grey, 8).isfinite().all()
    for model, x, sigma in ((prior, colour, 16), (prior, grey, 9), (load_trained(), colour, 200)):
        with pytest.raises(UserError, match="works up to"):
            model(x, sigma)
    assert load_trained()(157 * torch.randn(1, 1, 32, 32), 157).abs().max() < 1  # where DDPM samplers start
