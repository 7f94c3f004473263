import numpy as np
from psf_helpers import TRUTH, blur_image, make_curved_psf, to_tensor

from acdc_exp.estimation.psf.l0_deconvolution import compute_kernel_similarity
from acdc_exp.estimation.psf.light_streaks import estimate_streak_psf
from acdc_exp.estimation.psf.patch import EstimationPatch
from acdc_exp.estimation.psf.spectral_likelihood import make_gaussian_psf


def estimate_night_psf(kernel, lamp_shape):
    scene = 0.3 * TRUTH
    for top, left in np.random.default_rng(0).integers(15, 180, (10, 2)):
        scene[top : top + lamp_shape[0], left : left + lamp_shape[1]] = 1100
    return estimate_streak_psf(EstimationPatch(to_tensor(blur_image(kernel, scene=scene, gamma=2.2)), 0.02))


def test_streaks_give_psf_of_clipped_night_shot():
    assert compute_kernel_similarity(estimate_night_psf(make_curved_psf(), (2, 2)), make_curved_psf()) > 0.85


def test_streaks_reject_sharp_tubular_lamps():
    assert estimate_night_psf(make_gaussian_psf(0.5), (2, 16)) is None
