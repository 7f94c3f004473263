import pytest
import torch

from acdc_exp.priors import tiling
from acdc_exp.priors.checkpoint import load_trained
from acdc_exp.priors.wrappers import wrap_prior


@pytest.mark.parametrize("size", [(8, 8), (3, 5), (8, 21), (33, 17)])
def test_fixed_tiles_preserve_pixel_positions(size):
    x, seen = torch.randn(2, 3, *size), set()

    def network(tiles, sigma):
        seen.add(tiles.shape[1:])
        return torch.cat([tiles, -tiles], 1)

    for call in range(12):
        assert torch.equal(tiling.apply_in_fixed_tiles(network, x, 1, (8, 8), call), torch.cat([x, -x], 1))
    assert seen == {(3, 8, 8)}


def test_fixed_tiles_shift_their_seams():
    x = torch.zeros(1, 1, 8, 64)
    ramps = [
        tiling.apply_in_fixed_tiles(lambda tiles, sigma: tiles + torch.arange(8), x, 1, (8, 8), call)[0, 0, 0]
        for call in range(16)
    ]
    assert torch.stack([ramp.diff() != 1 for ramp in ramps]).sum(0).max() <= 4


def test_overlapping_tiles_equal_one_pass(monkeypatch):
    prior, x = load_trained(), torch.randn(1, 3, 20, 420)
    whole = wrap_prior(prior)(x, 1.0)
    monkeypatch.setattr(tiling, "TILE_SIZE", 128)
    torch.testing.assert_close(wrap_prior(prior)(x, 1.0), whole, atol=1e-4, rtol=0)
