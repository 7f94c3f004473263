import numpy as np
import pytest
import scipy.ndimage
from psf_helpers import TRUTH, blur_image, to_tensor

from acdc_exp.estimation.psf.defocus import estimate_defocus_psf, make_disk_psf
from acdc_exp.estimation.psf.l0_deconvolution import compute_kernel_similarity
from acdc_exp.estimation.psf.spectral_likelihood import make_gaussian_psf


@pytest.mark.parametrize(
    "kernel",
    [make_gaussian_psf(0.9), make_gaussian_psf(3), make_gaussian_psf(3, 1.2, 0.6), make_disk_psf(4)],
    ids=["narrow", "wide", "anisotropic", "disk"],
)
def test_defocus_recovers_shape(kernel):
    assert compute_kernel_similarity(estimate_defocus_psf(to_tensor(blur_image(kernel, 1.5)), 0.012), kernel) > 0.985


def test_defocus_distinguishes_sharp_from_blurred_spots():
    spots = scipy.ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((192, 192)), 1.5)
    scene = np.repeat(128 + 100 * np.tanh(1.5 * spots / spots.std())[..., None], 3, 2)
    scene[:64] = TRUTH[40:104, :192]
    sharp, blurred = (
        estimate_defocus_psf(to_tensor(blur_image(make_gaussian_psf(std), 1, scene=scene)), 0.008) for std in (0.2, 0.8)
    )
    assert sharp is None and blurred is not None
