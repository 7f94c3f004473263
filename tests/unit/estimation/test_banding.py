import pytest
import skimage.data
import torch

from acdc_exp.estimation.banding import estimate_row_offsets

SCENE = torch.from_numpy(skimage.data.coffee()[::2, ::2] / 127.5 - 1).float().permute(2, 0, 1)


@pytest.mark.parametrize("channel_count", [1, 3])
def test_estimate_row_offsets_recovers_shared_and_separate_offsets(channel_count):
    offsets = 0.08 * torch.randn(channel_count, SCENE.shape[1], 1)
    estimate = estimate_row_offsets(SCENE + offsets + 0.02 * torch.randn_like(SCENE))
    assert (estimate - offsets).std() < 0.5 * offsets.std()


@pytest.mark.parametrize("name", ["photograph", "text", "horizon", "blinds"])
def test_estimate_row_offsets_ignores_the_scene(name):
    rows = torch.arange(SCENE.shape[1])[:, None]
    image = {
        "photograph": SCENE,
        "text": torch.from_numpy(skimage.data.page() / 127.5 - 1).float()[None],
        "horizon": 0.1 * SCENE + (rows > 70),
        "blinds": 0.3 * SCENE + 0.4 * (rows / 1.5).sin(),
    }[name]
    assert not estimate_row_offsets(image + 0.02 * torch.randn_like(image)).any()
