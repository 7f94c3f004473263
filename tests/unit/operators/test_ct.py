import math

import numpy as np
import pytest
import skimage.data
import skimage.io
import skimage.metrics
import skimage.restoration
import skimage.transform
import torch
from helpers import dense_matrix
from scan_helpers import (
    make_phantom,
    relative_error,
)

from acdc_exp.core.errors import UserError
from acdc_exp.core.tensors import psnr
from acdc_exp.operators import Tomography
from acdc_exp.operators.ct import CTGeometry, CTProjector
from acdc_exp.operators.ct.fbp import reconstruct_fbp
from acdc_exp.operators.ct.system_matrix import project


@pytest.mark.parametrize(
    ("height", "width", "angles", "bins"), [(6, 6, 4, 8), (5, 8, 7, 9), (7, 4, 6, 21), (1, 1, 1, 1)]
)
def test_tomography_weights_are_strip_areas(height, width, angles, bins):
    operator, oversampling = Tomography((1, 1, height, width), angles, bins), 120
    x = torch.rand(2, 3, height, width)
    rows, columns = ((np.arange(oversampling * side) + 0.5) / oversampling - side / 2 for side in (height, width))
    masses, radius = (
        np.kron(x[1, 2], np.ones((oversampling, oversampling))) / oversampling**2,
        math.hypot(height, width) / 2,
    )
    expected = [
        np.histogram(
            np.add.outer(-rows * math.sin(angle), columns * math.cos(angle)), bins, (-radius, radius), weights=masses
        )[0]
        for angle in np.arange(angles) * math.pi / angles
    ]
    assert np.allclose(
        operator(x)[1, 2] / (operator.scale * operator.geometry.pixel),
        np.array(expected) * bins / (2 * radius),
        atol=0.06,
    )
    matrix = dense_matrix(operator, (1, height, width))
    assert torch.allclose(dense_matrix(operator.adjoint, (1, angles, bins)), matrix.T, atol=1e-6)
    assert torch.linalg.matrix_norm(matrix, 2).item() ** 2 == pytest.approx(operator.curvature, rel=1e-4)
    assert operator.curvature < 1


def test_tomography_matches_scikit_image():
    image = make_phantom(99)  # odd, so that the two turn about the same point
    reference = skimage.transform.radon(image, np.arange(30) * 6, circle=False).T
    operator = Tomography((1, 1, 99, 99), 30, 141)
    actual = operator(torch.from_numpy(image)[None, None])[0, 0].numpy() / (operator.scale * operator.geometry.pixel)
    positions = (np.arange(141) - 70) * operator.geometry.pixel**-1
    reference = np.array([np.interp(positions, np.arange(len(row)) - len(row) // 2, row) for row in reference])
    assert np.linalg.norm(actual - reference) < 0.02 * np.linalg.norm(reference)


def test_tomography_fbp_inverts_and_autograd_is_adjoint():
    x = 2 * torch.from_numpy(make_phantom(64))[None, None] - 1
    operator = Tomography(x.shape, 120, 181)
    y = operator(x.requires_grad_())
    assert torch.allclose(torch.autograd.grad(y.square().sum() / 2, x)[0], operator.adjoint(y))
    assert psnr(operator.first_guess(y), x) > 33 > psnr(operator.filtered_back_projection(y, 0.3), x)
    assert (operator.first_guess(y) - x).mean().abs() < 2e-3


def test_tomography_rejects_oversized_matrix():
    with pytest.raises(UserError, match="limit"):
        Tomography((1, 1, 4096, 4096))


@pytest.mark.parametrize("fan", [{}, {"source": 90.0, "detector": 45.0, "pixel": 0.8}], ids=["parallel", "fan"])
def test_projector_matches_disc_chords_and_has_exact_adjoint(fan):
    geometry = CTGeometry(48, 56, tuple(np.arange(0, 360, 3.0)), 101, 52.3, **fan)
    ys, xs = geometry.get_grid()
    disc = torch.from_numpy(
        (0.5 + (12 - np.abs(xs + 1j * ys[:, None] - (5 + 3j))) / geometry.pixel).clip(0, 1)
    ).float()[None, None]
    # The distance of the disc's centre from the line between the source and a bin, in the frame of the view.
    centres, bins = (5 + 3j) * np.exp(-1j * np.radians(geometry.angles))[:, None], np.arange(101) - 52.3
    source = -1j * fan.get("source", 1e9)
    towards = bins + 1j * fan.get("detector", 0) - source
    chords = 2 * np.sqrt((144 - ((centres - source) * np.conj(towards) / abs(towards)).imag ** 2).clip(0))
    assert relative_error(project(disc, geometry)[0, 0].numpy(), chords) < 0.025
    assert relative_error(reconstruct_fbp(torch.from_numpy(chords).float()[None, None], geometry), disc) < 0.07
    operator, y = CTProjector(geometry), torch.randn(1, 1, 120, 101)
    assert (operator(disc) * y).sum().item() == pytest.approx((disc * operator.adjoint(y)).sum().item(), rel=1e-3)


@pytest.mark.parametrize(("centre", "axis_shift"), [(20.0, 0), (17.5, 1), (21.25, 0), (19.6, 1)])
def test_projector_matches_gaussian_integrals_at_irregular_angles(centre, axis_shift):
    angles = np.random.default_rng(0).uniform(-400, 400, 15)
    geometry = CTGeometry(36, 40, (*angles, 0, 90, 180, 360), 41, centre, axis_shift=axis_shift)
    ys, xs = geometry.get_grid()
    image = torch.from_numpy(np.exp(-(abs(xs + 1j * ys[:, None] - (4 - 2j)) ** 2) / 18))[None, None]
    distances = np.arange(41) - centre - ((4 - 2j) * np.exp(-1j * np.radians(geometry.angles))).real[:, None]
    assert (
        relative_error(project(image, geometry)[0, 0].numpy(), np.sqrt(18 * np.pi) * np.exp(-(distances**2) / 18))
        < 0.01
    )


def test_projector_whitens_noise_and_bin_offsets():
    geometry, weights, variances = CTGeometry(4, 4, (0, 50, 100), 5, 2.2), torch.rand(3, 5) + 0.5, torch.rand(5)
    operator = CTProjector(geometry, weights, variances)
    radon = dense_matrix(lambda x: project(x, geometry), (1, 4, 4))
    covariance = weights.flatten().pow(-2).diag() + torch.kron(torch.ones(3, 3), variances.diag())
    matrix = dense_matrix(operator, (1, 4, 4))
    expected = operator.scale**2 * radon.T @ covariance.double().inverse() @ radon
    torch.testing.assert_close(matrix.T @ matrix, expected, atol=1e-5, rtol=0)
    torch.testing.assert_close(dense_matrix(operator.adjoint, (1, 3, 5)), matrix.T, atol=1e-6, rtol=0)
    raw = torch.rand(1, 1, 3, 5)
    torch.testing.assert_close(operator.to_raw_measurement(operator.from_raw_measurement(raw)), raw)
