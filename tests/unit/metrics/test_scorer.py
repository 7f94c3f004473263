import math

import numpy as np
import pytest
import scipy.ndimage
import skimage.data
import skimage.metrics
import torch
import torch.nn.functional as F
from helpers import CPU, photographs
from skimage.color import rgb2ycbcr
from skimage.metrics import peak_signal_noise_ratio

from acdc_exp.core.errors import UserError
from acdc_exp.metrics import Scorer


def make_astronaut_pair(shrink):
    truth = F.avg_pool2d(torch.from_numpy(skimage.data.astronaut() / 255).permute(2, 0, 1)[None].float(), shrink)
    return torch.from_numpy(scipy.ndimage.gaussian_filter(truth.numpy(), (0, 0, 2, 2))), truth


def test_scorer_matches_the_reference_pair():
    blurred, truth = make_astronaut_pair(2)
    (scores,) = Scorer(["psnr", "ssim", "lpips", "lpips_vgg"], CPU)(2 * blurred - 1, 2 * truth - 1)
    assert scores == pytest.approx(
        {"psnr": 22.1766, "ssim": 0.728756, "lpips": 0.230117, "lpips_vgg": 0.310989}, abs=1e-4
    )


def test_scorer_does_not_downsample_for_ssim():
    blurred, truth = make_astronaut_pair(1)
    options = {"channel_axis": 0, "data_range": 1, "gaussian_weights": True, "use_sample_covariance": False}
    expected = skimage.metrics.structural_similarity(blurred[0].numpy(), truth[0].numpy(), **options)
    assert Scorer(["ssim"], CPU)(2 * blurred - 1, 2 * truth - 1)[0]["ssim"] == pytest.approx(expected, abs=1e-4)


def test_scorer_gives_nan_where_a_metric_does_not_apply():
    images = torch.zeros(2, 1, 12, 12)
    images[1, 0, 0, 0] = math.nan
    small, broken = Scorer(["psnr", "ssim", "lpips"], CPU)(images, torch.zeros_like(images))
    np.testing.assert_allclose(list(small.values()), [80, 1, math.nan], rtol=1e-5)
    assert all(map(math.isnan, broken.values()))


def test_scorer_matches_scikit_image_on_luma():
    truth = photographs()
    image = (truth + 0.1 * torch.randn_like(truth)).clamp(-1, 1)
    ys = [rgb2ycbcr((x[0].permute(1, 2, 0).numpy() + 1) / 2)[3:-3, 3:-3, 0] for x in (truth, image)]
    actual = Scorer(["psnr_y"], truth.device, 3)(image, truth)[0]["psnr_y"]
    assert actual == pytest.approx(peak_signal_noise_ratio(*ys, data_range=255), abs=1e-3)


def test_scorer_calls_a_plugin_on_cropped_images():
    images, name = torch.zeros(2, 3, 6, 6), "report_helpers.compute_max_error"
    images[:, :, 0], images[1, 0, 3, 3] = 1, 0.25
    assert Scorer([name], CPU, crop=1)(images, torch.zeros_like(images)) == [{name: 0}, {name: 0.25}]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mae", "does not exist"),
        ("absent_module.mae", "cannot import"),
        ("math.pi", "not callable"),
        ("report_helpers.compute_batch_mean", "one value for each image"),
    ],
)
def test_scorer_rejects_an_invalid_plugin(name, message):
    with pytest.raises(UserError, match=message):
        Scorer([name], CPU)(torch.zeros(2, 3, 4, 4), torch.zeros(2, 3, 4, 4))
