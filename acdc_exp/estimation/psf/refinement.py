"""Refinement of a PSF with a denoising prior.

The image is deconvolved, renoised and denoised, which removes the ringing of a wrong kernel. A denoiser's error is
uncorrelated with its output, so a kernel fitted to that output has no bias towards no blur. A small network computes
the next kernel from that fit and from the log-spectrum residual of the last kernel.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fft import rfft2

from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.spectra import get_radial_frequencies
from acdc_exp.core.tensors import apply_gaussian_filter, get_linear_basis
from acdc_exp.estimation.psf.kernels import trim_kernel
from acdc_exp.estimation.psf.periodic_grid import PeriodicGrid, minimise_nonnegative
from acdc_exp.estimation.psf.refiner_network import RefinerInput
from acdc_exp.estimation.psf.spectral_likelihood import SpectralLikelihood
from acdc_exp.estimation.psf.spectral_residual import SpectralResidual

# The refiner's weights were trained on fits with these values: changing one needs new weights.
ROUNDS = 10
FIRST_SIGMA, LAST_SIGMA = 1.5, 0.55  # relative to the image's standard deviation
MIN_WIENER_REGULARISATION = 0.003  # towards the last latent image, at frequencies that the kernel attenuates
WHITENING_RIDGE, HIGH_PASS_EXPONENT = 0.015, 0.37  # of the filter that whitens the fit's residual
VARIANCE_WINDOW_STD, VARIANCE_FLOOR = 1.5, 0.1  # of the residual's local variance: pixels, and a fraction of its mean
KNOTS, RADIAL_GAIN_FRACTION = 5, 0.85  # the fraction of the high-frequency deficit that is attributed to the denoiser
STEPS = 12
PATH_TAP_STD, BACKGROUND_TAP_STD = 0.3, 0.03  # prior errors of a tap on and off the trajectory, relative to ‖kernel‖²
MARGIN = 3  # pixels by which the kernel may grow, at least
SIDE_STEP = 8  # few distinct supports allow batches in training
Denoise = Callable[[Tensor, float], Tensor]


class Fit(NamedTuple):
    kernel: Tensor
    descent: Tensor  # the negative gradient of the loss, which is informative at zero taps too
    autocorrelation: Tensor  # of the weighted latent image
    tap_error: Tensor  # about the standard error of a tap
    residual_fraction: Tensor  # of the image's variance
    radial_gains: Tensor
    pixel_count: Tensor


def _fit_radial_gain(grid: PeriodicGrid, predicted: Tensor, errors: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The isotropic filter that best explains the errors. Without it the kernel would be too thin."""
    frequencies = get_radial_frequencies(*grid.size)
    basis = get_linear_basis((frequencies / 0.45).clamp(max=1) ** 0.7, KNOTS).movedim(-1, 0)[1:]
    bands = grid.to_image(predicted * basis)[0].flatten(1)
    weighted = bands * weights.flatten()
    gram = weighted @ bands.T
    gains = torch.linalg.solve(gram + 1e-4 * gram.trace() * torch.eye(len(gram)), weighted @ errors.flatten())
    return 1 + RADIAL_GAIN_FRACTION * torch.tensordot(gains, basis, 1), gains


def _fit_kernel(grid: PeriodicGrid, blurred: Tensor, scene: Tensor, kernel: Tensor) -> Fit:
    """Weighted least squares from the spectra of `blurred` and `scene`. Ringing shows best in smooth areas."""
    transfer = grid.to_transfer(kernel)
    inside = grid.known & (grid.to_image(rfft2(grid.known.float()) * transfer) > 0.95)
    whitening = (
        transfer.conj() / (transfer.abs().square() + WHITENING_RIDGE) * (grid.laplacian + 0.02) ** HIGH_PASS_EXPONENT
    )
    whitening[..., 0, 0] = 0
    observed, scene = grid.to_image(whitening * blurred), whitening * scene
    errors = observed - grid.to_image(scene * transfer)
    variance = apply_gaussian_filter(errors.square(), VARIANCE_WINDOW_STD)
    weights = inside / (variance / variance[inside].mean() + VARIANCE_FLOOR)
    gain, radial_gains = _fit_radial_gain(grid, scene * transfer, errors, weights)
    scene = scene * gain

    def apply_adjoint(image: Tensor) -> Tensor:
        return grid.to_taps(rfft2(weights * image) * scene.conj())[0, 0]

    def apply_normal(taps: Tensor) -> Tensor:
        return apply_adjoint(grid.to_image(scene * grid.to_transfer(taps)))

    eigenvector = BatchGenerator([0]).like(kernel[None, None])[0, 0]
    for _ in range(5):
        eigenvector = apply_normal(eigenvector / eigenvector.norm())
    target, curvature = apply_adjoint(observed), 1.3 * eigenvector.norm()  # five power iterations underestimate it
    fitted = minimise_nonnegative(lambda taps: taps + (target - apply_normal(taps)) / curvature, kernel, STEPS)
    autocorrelation = apply_normal(F.pad(torch.ones(1, 1), 4 * [len(kernel) // 2]))
    residual_variance = (weights * errors.square())[inside].mean()
    return Fit(
        fitted,
        (target - apply_normal(kernel)) / curvature,
        autocorrelation / autocorrelation.max(),
        (residual_variance / autocorrelation.max()).sqrt(),
        residual_variance / (weights * observed.square())[inside].mean(),
        radial_gains,
        inside.sum(),
    )


def _build_refiner_input(
    kernels: list[Tensor], fits: list[Fit], residual: SpectralResidual, noise_level: float
) -> RefinerInput:
    """`kernels` are the starting points of the `fits`."""
    fit, tap_scale = fits[-1], kernels[-1].square().sum()
    updates = torch.stack([past.kernel - kernel for past, kernel in zip(fits, kernels, strict=True)])
    descents = torch.stack([past.descent for past in fits])
    # Each plane is scaled to about the magnitude of the fit.
    changes = [
        updates[-1],
        updates[-4:].mean(0),
        kernels[-1] - kernels[-2:][0],
        8 * descents[-1],
        8 * descents[-4:].mean(0),
    ]
    on_path = PATH_TAP_STD * (tap_scale * apply_gaussian_filter(kernels[-1][None, None], 1)[0, 0]).sqrt()
    changes += [residual.solve_correction(on_path), 3 * residual.solve_correction(BACKGROUND_TAP_STD * tap_scale)]
    taps = [fit.kernel, kernels[0], *(4 * change for change in changes)]
    magnitudes = [
        30 * tap_scale,
        10 * fit.tap_error / tap_scale,
        5 * fit.residual_fraction,
        torch.tensor(20 * noise_level),
    ]
    magnitudes += [3 * residual.rms, fit.pixel_count.sqrt() / 200]
    progress = torch.tensor([2 * len(fits) / ROUNDS - 1])
    scalars = [torch.stack(magnitudes).clamp(1e-2, 1e2).log(), fit.radial_gains.asinh(), progress]
    return RefinerInput(
        torch.stack([*(plane / tap_scale for plane in taps), fit.autocorrelation / 4])[None], torch.cat(scalars)[None]
    )


def _renoise_deconvolved(
    image: Tensor, scene: Tensor, transfer: Tensor, noise_std: float, sigma: float, draw: Tensor
) -> Tensor:
    """The image deconvolved, with noise added so that the total is white with `sigma`. All tensors are spectra."""
    inverse = transfer.conj() / (transfer.abs().square() + max(MIN_WIENER_REGULARISATION, (noise_std / sigma) ** 2 / 2))
    missing_std = (sigma**2 - (noise_std * inverse.abs()) ** 2).sqrt()
    return scene + inverse * (image - transfer * scene) + missing_std * draw


def refine_kernel(
    image: Tensor, initial: Tensor, noise_std: float, denoise: Denoise, predict_taps: Callable[[RefinerInput], Tensor]
) -> Tensor:
    """Refine the `initial` kernel of an image (1, 1, H, W) in [-1, 1], with `ROUNDS` calls of `denoise`."""
    side = len(initial) + 2 * MARGIN + (1 - len(initial) - 2 * MARGIN) % SIDE_STEP
    kernels, fits, contrast = [F.pad(initial, 4 * [(side - len(initial)) // 2])], [], float(image.std())
    grid, spectrum, noise = PeriodicGrid(image, side), SpectralLikelihood(image[0, 0]), BatchGenerator([0])
    transfer = grid.to_transfer(kernels[0])
    scene = draws = grid.deconvolve(kernels[0], 0.1 * grid.laplacian)
    for k, sigma in enumerate((contrast * np.geomspace(FIRST_SIGMA, LAST_SIGMA, ROUNDS)).tolist()):
        # Antithetic noise and a 180° rotation cancel much of the last round's random error.
        draws, flip_dims = (-draws, [2, 3]) if k % 2 else (rfft2(noise.like(grid.padded.expand(-1, 2, -1, -1))), [])
        # One copy gives the scene and the other the kernel. Their noises are independent, so neither explains them.
        one, other = (rfft2(grid.padded) + sign * noise_std * draws[:, :1] for sign in (1, -1))
        sharp = grid.to_image(_renoise_deconvolved(one, scene, transfer, 2**0.5 * noise_std, sigma, draws[:, 1:]))
        scene = rfft2(denoise(sharp.flip(flip_dims), sigma).flip(flip_dims))

        fits.append(_fit_kernel(grid, other, scene, kernels[-1]))
        taps = predict_taps(
            _build_refiner_input(
                kernels, fits, SpectralResidual(spectrum, kernels[-1], noise_std), noise_std / contrast
            )
        )
        if not taps.sum() > 0:  # an image with nothing to fit
            break
        kernels.append(taps / taps.sum())
        transfer = grid.to_transfer(kernels[-1])
        grid.impute_padding(scene * transfer)
    return trim_kernel(kernels[-1])
