import pytest
import torch

from acdc_exp.priors.base import denoise_per_channel
from acdc_exp.priors.wrappers.complex import denoise_as_luma_chroma


@pytest.mark.parametrize("mapping", [denoise_as_luma_chroma, denoise_per_channel])
def test_complex_mapping_matches_gaussian_posterior_mean(mapping):
    """In colour each part is √3 times as strong, and so is its noise."""
    x, variance = torch.randn(2, 4, 3, 5), 3 if mapping is denoise_as_luma_chroma else 1
    sigma = torch.tensor([0.5, 2]).view(2, 1, 1, 1)
    actual = mapping(lambda image, level: image * variance / (variance + level**2), x, sigma)
    torch.testing.assert_close(actual, x / (1 + sigma**2))
