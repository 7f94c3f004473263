import numpy as np
import pytest
import torch
from helpers import photographs

from acdc_exp.metrics import psnr
from acdc_exp.training.augmentation import apply_isp_augmentation


@pytest.mark.parametrize("channels", [1, 3])
def test_isp_augmentation_changes_only_fine_detail(channels):
    rng, image = np.random.default_rng(0), photographs(64, 64)[1, :channels]
    assert torch.equal(apply_isp_augmentation(image, 0, rng), image)
    for _ in range(5):
        changed = apply_isp_augmentation(image, 1, rng)
        assert changed.shape == image.shape and changed.abs().max() <= 1
        assert 20 < psnr(changed[None], image[None]) < 50
        torch.testing.assert_close(changed.mean((1, 2)), image.mean((1, 2)), atol=0.01, rtol=0)
