import pytest
import safetensors.torch
import torch

from acdc_exp.core.errors import UserError
from acdc_exp.priors.drunet import DrunetNetwork, load_drunet
from acdc_exp.priors.wrappers import wrap_prior


def test_drunet_has_the_published_layout_and_loads_strictly(tmp_path):
    weights = DrunetNetwork().state_dict()
    assert (len(weights), sum(map(torch.numel, weights.values()))) == (64, 32_640_960)
    assert weights["m_up1.0.weight"].shape == weights["m_down1.4.weight"].shape == (128, 64, 2, 2)
    safetensors.torch.save_file(weights, tmp_path / "good.safetensors")
    prior = wrap_prior(load_drunet(tmp_path / "good.safetensors"))
    assert prior(torch.zeros(1, 3, 9, 13), 0.38).shape == (1, 3, 9, 13)
    with pytest.raises(UserError, match="works up to"):
        prior(torch.zeros(1, 3, 8, 8), 5.0)
    del weights["m_tail.weight"]
    torch.save(weights, tmp_path / "bad.pth")
    with pytest.raises(UserError, match=r"1 missing \(first: m_tail.weight"):
        load_drunet(tmp_path / "bad.pth")
