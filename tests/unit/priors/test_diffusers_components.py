import json
import shutil

import pytest
import safetensors.torch
import torch
from prior_helpers import save_ldm_pipeline, save_stable_diffusion_pipeline, update_config

from acdc_exp.core.errors import NotApplicable, UserError
from acdc_exp.denoisers.ode import integrate_euler
from acdc_exp.priors.diffusion import load_diffusers
from acdc_exp.priors.wrappers import wrap_prior


@pytest.fixture(scope="module")
def stable_diffusion(tmp_path_factory):
    torch.manual_seed(0)
    directory = tmp_path_factory.mktemp("stable_diffusion")
    return directory, save_stable_diffusion_pipeline(directory, variant="fp16")


def sample_with_prior(prior, pipeline, noise):
    """Euler steps in σ are DDIM."""
    sigmas = [prior.spec.training_sigmas[timestep] for timestep in pipeline.scheduler.timesteps]
    z = integrate_euler(prior.denoise_latent, (1 + sigmas[0] ** 2) ** 0.5 * noise, sigmas)
    return (prior.decode(z) / 2 + 0.5).clamp(0, 1).permute(0, 2, 3, 1)


@pytest.mark.parametrize(("prompt", "guidance_scale", "pass_count"), [(None, 7.5, 1), ("a cat", 1, 1), ("a cat", 3, 2)])
@torch.no_grad()
def test_stable_diffusion_prior_reproduces_the_pipeline(stable_diffusion, prompt, guidance_scale, pass_count):
    (directory, pipeline), noise = stable_diffusion, torch.randn(1, 4, 8, 8)
    options = {"num_inference_steps": 3, "guidance_scale": guidance_scale, "output_type": "np"}
    expected = torch.from_numpy(pipeline(prompt or "", latents=noise, **options).images)
    prior = wrap_prior(load_diffusers(str(directory), prompt, guidance_scale))
    torch.testing.assert_close(sample_with_prior(prior, pipeline, noise), expected, atol=1e-3, rtol=0)
    x = torch.randn(2, 3, 16, 16)
    torch.testing.assert_close(prior.encode(x), 0.18215 * pipeline.vae.encode(x).latent_dist.mean)
    assert prior.nfe == 3 * pass_count + 2


def test_stable_diffusion_hash_covers_the_prompt_and_guidance(stable_diffusion):
    settings = [(None, 2), (None, 3), ("a cat", 2), ("a dog", 2), ("a dog", 3)]
    hashes = [load_diffusers(str(stable_diffusion[0]), *setting).compute_hash() for setting in settings]
    assert hashes[0] == hashes[1] and len(set(hashes)) == 4


def test_stable_diffusion_rejects_a_long_prompt_and_missing_files(stable_diffusion, tmp_path):
    directory = shutil.copytree(stable_diffusion[0], tmp_path / "copy")
    with pytest.raises(UserError, match=r"prior\.prompt has 22 tokens"):
        load_diffusers(str(directory), "a" * 20)
    (directory / "tokenizer" / "tokenizer.json").rename(tmp_path / "tokenizer.json")
    with pytest.raises(UserError, match="tokenizer"):
        load_diffusers(str(directory))
    (tmp_path / "tokenizer.json").rename(directory / "tokenizer" / "tokenizer.json")
    (file,) = directory.glob("text_encoder/*.safetensors")
    safetensors.torch.save_file(dict(list(safetensors.torch.load(file.read_bytes()).items())[1:]), file)
    with pytest.raises(UserError, match="lacks 1 tensors"):
        load_diffusers(str(directory))


@torch.no_grad()
def test_vq_prior_reproduces_the_pipeline(tmp_path):
    pipeline = save_ldm_pipeline(tmp_path)
    expected = pipeline(generator=torch.Generator().manual_seed(1), num_inference_steps=3, output_type="np").images
    prior, noise = load_diffusers(str(tmp_path)), torch.randn(1, 3, 8, 8, generator=torch.Generator().manual_seed(1))
    sample = sample_with_prior(wrap_prior(prior), pipeline, noise)
    torch.testing.assert_close(sample, torch.from_numpy(expected), atol=1e-3, rtol=0)

    grey = torch.randn(2, 1, 9, 13)
    assert prior.encode(grey).shape == (2, 3, 5, 7) and prior.decode(prior.encode(grey), grey.shape).shape == grey.shape
    with pytest.raises(NotApplicable, match="3 channels, not 2"):
        prior.encode(torch.zeros(1, 2, 8, 8))
    with pytest.raises(UserError, match="takes no text"):
        load_diffusers(str(tmp_path), "a cat")

    file = tmp_path / "vqvae" / "config.json"
    file.write_text(json.dumps({k: v for k, v in json.loads(file.read_text()).items() if k != "scaling_factor"}))
    torch.testing.assert_close(load_diffusers(str(tmp_path)).encode(grey), prior.encode(grey) / 0.7)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"_class_name": "AutoencoderTiny"}, "AutoencoderTiny"),
        ({"shift_factor": 0.1}, "shift_factor=0.1"),
        ({"latent_channels": 2}, "in_channels=3 for latents of 2"),
        ({"layers_per_block": 2}, "vqvae network; .* missing"),
    ],
)
def test_load_diffusers_rejects_an_unsupported_autoencoder(tmp_path, change, message):
    save_ldm_pipeline(tmp_path)
    update_config(tmp_path / "vqvae" / "config.json", change)
    with pytest.raises(UserError, match=message):
        load_diffusers(str(tmp_path))
