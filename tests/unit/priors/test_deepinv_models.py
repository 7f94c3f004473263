import pytest
import torch

from acdc_exp.core.errors import UserError
from acdc_exp.priors.deepinv_models import load_deepinv


def test_deepinv_prior_converts_the_range(tmp_path):
    from deepinv.models import DRUNet

    options = {"nc": [4, 4, 4, 4], "nb": 1}
    network = DRUNet(pretrained=None, **options)
    for weight in network.parameters():
        torch.nn.init.normal_(weight, std=weight[0].numel() ** -0.5)
    torch.save(network.state_dict(), tmp_path / "drunet.pth")
    x, sigmas = torch.rand(2, 3, 32, 32), torch.tensor([0.05, 0.15]).view(2, 1, 1, 1)
    denoised = load_deepinv("DRUNet", tmp_path / "drunet.pth", options)(2 * x - 1, 2 * sigmas)
    torch.testing.assert_close((denoised + 1) / 2, network(x, sigmas), atol=1e-4, rtol=0)


def test_deepinv_prior_adapts_channels_size_and_precision(tmp_path):
    from deepinv.models import FFDNet

    torch.save(FFDNet(nf=4, pretrained=None).state_dict(), tmp_path / "grey.pth")
    prior, x = load_deepinv("FFDNet", tmp_path / "grey.pth", {"nf": 4}), torch.rand(1, 3, 7, 9)
    expected = prior(x, 0.1)
    assert prior.channels == 1 and expected.shape == x.shape
    torch.testing.assert_close(prior.move_to_device(x.device, torch.bfloat16)(x, 0.1), expected, atol=0.05, rtol=0)


def test_deepinv_hash_covers_the_options():
    priors = [load_deepinv("MedianFilter", options={"kernel_size": size}) for size in (3, 5)]
    assert priors[0].channels is None and priors[0].compute_hash() != priors[1].compute_hash()


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("Nothing", {}, "not a denoiser"),
        ("ArtifactRemoval", {}, "not a denoiser"),
        ("UNet", {"scales": 2}, "random weights"),
        ("DnCNN", {"pretrained": None, "depth": 3}, "random weights"),
        ("TVDenoiser", {"typo": 1}, "typo"),
    ],
)
def test_load_deepinv_rejects_invalid_settings(model, options, message):
    with pytest.raises(UserError, match=message):
        load_deepinv(model, options=options)


def test_load_deepinv_rejects_pickled_code_in_the_download_cache(tmp_path, monkeypatch):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    (tmp_path / "checkpoints").mkdir()
    torch.save(Payload(), tmp_path / "checkpoints" / "dncnn_sigma2_color.pth")
    monkeypatch.setattr(torch.hub, "get_dir", lambda: str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", None)
    with pytest.raises(UserError, match="Weights only load failed"):
        load_deepinv("DnCNN")
    assert not (tmp_path / "ran").exists()
