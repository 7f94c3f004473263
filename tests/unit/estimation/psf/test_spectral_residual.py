import numpy as np
import scipy.ndimage
import skimage.data
import torch

from acdc_exp.estimation.psf.spectral_likelihood import SpectralLikelihood
from acdc_exp.estimation.psf.spectral_residual import DEGREES_OF_FREEDOM, SpectralResidual


def make_blurred_spectrum(kernel):
    blurred = scipy.ndimage.convolve(skimage.data.gravel() / 127.5, kernel.numpy())
    return SpectralLikelihood(
        torch.from_numpy(blurred + np.random.default_rng(0).normal(0, 0.01, blurred.shape)).float()
    )


def test_correction_matches_dense_least_squares():
    torch.manual_seed(0)
    truth, tap_std = torch.rand(5, 5) / 12, 0.01 * torch.rand(5, 5)
    residual = SpectralResidual(make_blurred_spectrum(truth), truth + 0.01 * torch.rand(5, 5), 0.01)
    roots = (DEGREES_OF_FREEDOM * residual.spectrum.weights).sqrt()
    matrix = torch.stack([roots * residual.apply_jacobian(tap_std * tap) for tap in torch.eye(25).view(25, 5, 5)], 1)
    expected = torch.linalg.solve(matrix.T @ matrix + torch.eye(25), matrix.T @ (roots * residual.values))
    torch.testing.assert_close(residual.solve_correction(tap_std), tap_std * expected.view(5, 5), atol=1e-4, rtol=0)


def test_correction_restores_line_ends_from_texture():
    truth = torch.eye(11) / 11
    wrong = torch.diag(torch.tensor([0.6, *9 * [1], 0.6])) / 10.2
    spectrum = make_blurred_spectrum(truth)
    residual = SpectralResidual(spectrum, wrong, 0.01)
    better = wrong + residual.solve_correction(0.03 * torch.eye(11))
    assert residual.rms > SpectralResidual(spectrum, truth, 0.01).rms
    assert (better / better.sum() - truth).norm() < (wrong - truth).norm() / 2
