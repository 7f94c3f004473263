import pytest
import skimage.data
import torch

from acdc_exp.core.random import BatchGenerator
from acdc_exp.estimation.noise.photons import estimate_photon_noise
from acdc_exp.likelihoods import PoissonGaussian

SCENE = torch.from_numpy(skimage.data.camera()[::2, ::2] / 200 - 1).float()[None, None]


@pytest.mark.parametrize("photons", [5, 100, 1000])
def test_estimate_photon_noise_recovers_the_gain(photons):
    image = PoissonGaussian(0, photons=photons).sample(SCENE, BatchGenerator([0]))[0]
    assert estimate_photon_noise([image], [None]).photons == pytest.approx(photons, rel=0.15)


def test_estimate_photon_noise_rejects_texture_and_white_noise():
    grass = torch.from_numpy(skimage.data.grass()[::2, ::2] / 127.5 - 1).float()[None]
    assert estimate_photon_noise([grass], [None]) is None
    assert estimate_photon_noise([SCENE[0] + 0.1 * torch.randn_like(SCENE[0])], [None]) is None
