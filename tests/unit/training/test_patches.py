import numpy as np
import pytest

from acdc_exp.data.datasets import Source
from acdc_exp.training import patches


def test_patch_pool_does_not_grow_with_the_dataset(monkeypatch):
    monkeypatch.setattr(patches, "MAX_POOL_PIXELS", 200_000)
    read = set()

    def make_source(index):
        return Source(str(index), lambda: read.add(index) or np.zeros((100, 100, 1), "uint8"))

    sampler = patches.PatchSampler(
        list(map(make_source, range(5000))), None, 64, 1, patches.Augmentation(True, True, 0.5, 0), 0, print
    )
    for _ in range(20):
        assert sampler.batch(16).shape == (16, 1, 64, 64)
        assert sum(tile.untyped_storage().nbytes() for tile in sampler.pool) <= 4 * 200_000
    assert len(read) > 300


@pytest.mark.parametrize("probability", [0, 0.5, 1])
def test_patch_sampler_inverts_crops_with_the_configured_probability(probability):
    white = Source("white", lambda: np.full((16, 16, 1), 255, "uint8"))
    augmentation = patches.Augmentation(True, True, 1, 0, negatives=probability)
    crops = patches.PatchSampler([white], None, 8, 1, augmentation, 0, print).batch(200)
    assert (crops.abs() == 1).all() and (crops < 0).float().mean() == pytest.approx(probability, abs=0.1)
