import numpy as np
import scipy.ndimage
import torch
from psf_helpers import blur_image, make_curved_psf, to_tensor

from acdc_exp.estimation.psf.l0_deconvolution import compute_kernel_similarity
from acdc_exp.estimation.psf.refinement import refine_kernel
from acdc_exp.estimation.psf.refiner_network import load_kernel_refiner
from acdc_exp.priors.checkpoint import load_trained


@torch.no_grad()
def test_refinement_removes_halo_and_isolated_taps():
    truth = make_curved_psf()
    initial = scipy.ndimage.gaussian_filter(truth, 0.7) + 0.01 * (np.random.default_rng(0).random((21, 21)) < 0.03)
    initial, y = torch.from_numpy(initial / initial.sum()).float(), to_tensor(blur_image(truth, 1)).mean(1, True)
    refined = refine_kernel(y, initial, 0.005, load_trained(), load_kernel_refiner().refine)
    assert 1 - compute_kernel_similarity(refined, truth) < (1 - compute_kernel_similarity(initial, truth)) / 2
