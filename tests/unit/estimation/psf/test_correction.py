import numpy as np
import pytest
import scipy.ndimage
import torch
from psf_helpers import blur_image, make_curved_psf, to_tensor

from acdc_exp.estimation.psf.correction import correct_psf
from acdc_exp.estimation.psf.l0_deconvolution import compute_kernel_similarity
from acdc_exp.estimation.psf.spectral_likelihood import make_gaussian_psf
from acdc_exp.training.motion_blur import sample_motion_psf

CURVED = make_curved_psf()


@pytest.mark.parametrize(
    "truth, given, min_similarity",
    [
        (CURVED, CURVED.flip(0, 1), 0.999),
        (CURVED, CURVED.flip(1), 0.999),
        (CURVED, CURVED.T, 0.999),
        (CURVED, torch.from_numpy(scipy.ndimage.rotate(CURVED, 15, reshape=False, order=1)), 0.95),
        (make_gaussian_psf(1.5), make_gaussian_psf(2), 0.99),
    ],
    ids=["rotated_180", "mirrored", "transposed", "rotated_15", "too_wide"],
)
def test_correction_recovers_true_kernel(truth, given, min_similarity):
    corrected = correct_psf(to_tensor(blur_image(truth)), given, 0.02)
    assert compute_kernel_similarity(corrected, truth) > min_similarity
    assert corrected.sum() == pytest.approx(1, abs=1e-5)


def test_correction_keeps_true_kernels():
    kernels = [sample_motion_psf(np.random.default_rng(seed)) for seed in range(3)]
    for kernel in [*kernels, make_gaussian_psf(1.5), torch.ones(1, 6) / 6, torch.ones(1, 1)]:
        assert correct_psf(to_tensor(blur_image(kernel)), kernel, 0.02) is None


@pytest.mark.parametrize("y", [torch.zeros(1, 3, 128, 128), torch.eye(5)[None, None], torch.ones(1, 1, 1, 300)])
def test_correction_keeps_kernel_without_evidence(y):
    assert correct_psf(y, CURVED, 0.02) is None
