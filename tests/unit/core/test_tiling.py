from itertools import product

import numpy as np
import pytest
import torch

from acdc_exp.core.tiling import blend_into, crop_tile, get_even_edges, split_axis


@pytest.mark.parametrize("seed", range(12))
def test_blend_into_reassembles_an_upsampled_array(seed):
    rng = np.random.default_rng(seed)
    axis_count, factor, overlap = seed % 3 + 1, int(rng.integers(1, 4)), int(rng.integers(0, 4))
    x, fade = torch.randn(2, *rng.integers(1, 30, axis_count)), overlap * (seed % 2) / 2

    def upsample(array):
        return torch.kron(array.contiguous(), torch.ones(1, *[factor] * axis_count))

    output = torch.zeros_like(upsample(x))
    for tile in product(*(split_axis(get_even_edges(size, 7), overlap, fade, factor) for size in x.shape[1:])):
        blend_into(output, upsample(crop_tile(x, tile)), tile)
    torch.testing.assert_close(output, upsample(x))


def test_split_axis_fades_linearly_across_an_edge():
    first, second = split_axis([0, 4, 8], overlap=3, fade=2)
    assert (first.source, second.source) == (slice(0, 7), slice(1, 8))
    assert first.weight.tolist() == [1, 1, 0.875, 0.625, 0.375, 0.125, 0]
    assert split_axis([0, 4, 8], overlap=2)[1].weight.tolist() == [0, 0, 1, 1, 1, 1]
