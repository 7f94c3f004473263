import numpy as np
import pytest
import torch
from helpers import CPU, photographs, reference_normal, reference_weights

import acdc_exp
from acdc_exp.core.errors import UserError
from acdc_exp.metrics import psnr
from acdc_exp.priors.adm import load_adm
from acdc_exp.priors.checkpoint import load_trained
from acdc_exp.priors.diffusion import load_diffusers
from acdc_exp.priors.wrappers import wrap_prior


@pytest.mark.parametrize("variant", ["ffhq", "imagenet"])
def test_load_adm_matches_the_authors_network(shared, tmp_path, monkeypatch, variant):
    file, weights = tmp_path / "adm.pt", reference_weights(shared / "reference" / f"adm_{variant}_keys.csv", 1)
    if variant == "ffhq":
        torch.save(weights, file)
    else:  # the file would take 2.2 GB
        monkeypatch.setattr("acdc_exp.priors.adm.read_weights", lambda path: weights)
    prior = load_adm(variant, file)
    output = prior.network(reference_normal("input", (1, 3, 64, 64)), torch.tensor([123.4])).sample
    np.testing.assert_allclose(output, np.load(shared / "reference" / "networks.npz")[f"adm_{variant}"], atol=1e-4)
    assert prior.has_variance and prior.tile == (256, 256)
    if variant == "ffhq":
        with pytest.raises(UserError, match="does not hold the imagenet network"):
            load_adm("imagenet", file)
        file.unlink()


@pytest.mark.parametrize("name", ["cifar10", "compact"])
@pytest.mark.parametrize("channels", [1, 3])
def test_pretrained_prior_denoises_any_size_in_any_precision(name, channels):
    truth = photographs(45, 30)[: 1 if name == "cifar10" else None, :channels]  # its bf16 is slow on many CPUs
    noisy, scores = truth + 0.2 * torch.randn_like(truth), []
    prior = load_trained() if name == "compact" else load_diffusers("google/ddpm-cifar10-32")
    for dtype in (torch.float32, torch.bfloat16):
        scores.append(psnr(wrap_prior(prior.move_to_device(CPU, dtype))(noisy, 0.2), truth).mean().item())
    assert scores[0] > psnr(noisy, truth).mean() + 4 and scores[1] == pytest.approx(scores[0], abs=0.05)


@pytest.mark.parametrize("name", ["compact", "cifar10"])
@pytest.mark.parametrize("channels", [1, 3])
@torch.no_grad()
def test_load_prior_takes_any_size_and_a_sigma_for_each_image(name, channels):
    prior, truth = acdc_exp.load_prior(name, precision="fp32"), photographs(35, 21)[:2, :channels]
    sigmas = torch.tensor([0.2, 0.003]).view(2, 1, 1, 1)
    noisy = truth + sigmas * torch.randn_like(truth)
    individual = torch.cat([prior(image[None], sigma.item()) for image, sigma in zip(noisy, sigmas, strict=True)])
    assert psnr(individual, truth)[0] > psnr(noisy, truth)[0] + 3
    torch.testing.assert_close(prior(noisy, sigmas), individual, atol=1e-4, rtol=0)
    bands = torch.cat([noisy[:, :1], noisy[:, -1:].flip(3)], 1)  # neither grey nor colour
    torch.testing.assert_close(prior(bands, sigmas)[:, 1:], prior(bands[:, 1:], sigmas), atol=1e-4, rtol=0)
