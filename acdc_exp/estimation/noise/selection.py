"""Choosing between the noise estimation network and the parametric models, for denoising."""

from collections.abc import Sequence

from torch import Tensor

from acdc_exp.estimation.noise.jpeg import estimate_jpeg_noise
from acdc_exp.estimation.noise.photons import estimate_photon_noise
from acdc_exp.likelihoods import Likelihood

# How far a parametric model's std must exceed the network's. Below that, the network's richer model gains more.
MIN_STD_RATIO = 1.5


def select_denoising_model(noise: Likelihood, images: Sequence[Tensor], known: Sequence[Tensor | None]) -> Likelihood:
    """The network's estimate `noise` for images (C, H, W), or JPEG or photon noise that it has underestimated."""
    jpeg = estimate_jpeg_noise(images[0])
    if jpeg is not None and jpeg.level > MIN_STD_RATIO * noise.level:
        return jpeg
    photons = estimate_photon_noise(images, known)
    if photons is None:
        return noise
    std = photons.level * float(photons.gain(images[0][None].clamp(max=1)).square().mean().sqrt())
    return photons if std > MIN_STD_RATIO * noise.level else noise
