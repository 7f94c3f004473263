import pytest
from helpers import photographs

from acdc_exp.training import losses
from acdc_exp.training.batches import Objectives, iterate_batches


@pytest.mark.parametrize("channel_count", [1, 3])
def test_jpeg_batch_sigma_is_about_the_rms_error(channel_count):
    images = photographs(96, 96)[:, :channel_count].repeat(8, 1, 1, 1)
    batch = next(iterate_batches(Objectives(batch=24, jpeg=1), lambda count: images, None, 0)).jpeg
    ratios = losses.compute_mse(batch.compressed, batch.clean).sqrt() / batch.sigma.flatten()
    assert 0.6 < ratios.median() < 2 and batch.sigma.max() > 3 * batch.sigma.min()
