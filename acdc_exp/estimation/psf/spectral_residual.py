"""The residual that a kernel leaves in an image's log power spectrum.

A scene's spectrum is smooth, and a motion PSF's has near-zeros. Texture shows them as well as edges do, so this is
evidence where a denoiser has none. It carries no information on the kernel's phase.
"""

import torch
from torch import Tensor
from torch.fft import fft2, rfft2

from acdc_exp.core.optimize import conjugate_gradients
from acdc_exp.estimation.psf.spectral_likelihood import SpectralLikelihood
from acdc_exp.operators.circular import pad_psf_circularly

HARMONICS = 4  # angular, of the scene's spectrum
DEGREES_OF_FREEDOM = 1000  # the effective number of independent frequencies
SCENE_STEPS, KERNEL_STEPS = 5, 12


class SpectralResidual:
    """The log ratio of the power to the best model with this `kernel`, a smooth scene spectrum and white noise."""

    def __init__(self, spectrum: SpectralLikelihood, kernel: Tensor, noise_std: float) -> None:
        self.spectrum, self.side, power_transfer = spectrum, len(kernel), spectrum.compute_power_transfer(kernel)
        log_radius, angle = (spectrum.frequencies.abs() / 0.15).log(), spectrum.frequencies.angle()
        harmonics = [
            log_radius**0,
            *(harmonic(2 * k * angle) for k in range(1, HARMONICS + 1) for harmonic in (torch.cos, torch.sin)),
        ]
        basis = torch.stack([*harmonics, *(log_radius * harmonic for harmonic in harmonics), log_radius**2 / 2], 1)
        signal, noise = spectrum.scene * power_transfer, torch.tensor(noise_std**2 + 1e-8)
        signal = signal * (spectrum.power / signal)[log_radius < log_radius.min() + 1.2].median()
        for _ in range(SCENE_STEPS):
            signal_fraction = (signal / (signal + noise))[:, None]
            self.jacobian = torch.cat([signal_fraction * basis, 1 - signal_fraction], 1)
            weighted = self.jacobian.T * spectrum.weights
            self.smooth_fit = torch.linalg.solve(weighted @ self.jacobian + 1e-4 * torch.eye(len(weighted)), weighted)
            step = (self.smooth_fit @ (spectrum.power / (signal + noise)).log()).clamp(-1.5, 1.5)
            signal, noise = signal * (basis @ step[:-1]).exp(), noise * step[-1].exp()
        self.values = self._remove_smooth_part((spectrum.power / (signal + noise)).log())
        transfer = rfft2(pad_psf_circularly(kernel, spectrum.side, spectrum.side))[spectrum.band]
        self.gains = 2 * transfer.conj() / power_transfer * signal / (signal + noise)

    @property
    def rms(self) -> Tensor:
        return (self.values.square() @ self.spectrum.weights).sqrt()

    def _remove_smooth_part(self, logs: Tensor) -> Tensor:
        return logs - self.jacobian @ (self.smooth_fit @ logs)

    def apply_jacobian(self, change: Tensor) -> Tensor:
        """The first-order effect on `values` of this `change` of the kernel."""
        side = self.spectrum.side
        return self._remove_smooth_part(
            (self.gains * rfft2(pad_psf_circularly(change, side, side))[self.spectrum.band]).real
        )

    def _apply_adjoint(self, values: Tensor) -> Tensor:
        """The adjoint of `apply_jacobian`, under the weights of the frequencies."""
        spectrum = self.spectrum
        plane = torch.zeros_like(spectrum.band, dtype=self.gains.dtype)
        plane[spectrum.band] = DEGREES_OF_FREEDOM * spectrum.weights * self._remove_smooth_part(values) * self.gains
        indices = (torch.arange(self.side) - self.side // 2) % spectrum.side
        return fft2(plane, s=2 * [spectrum.side]).real[indices][:, indices]

    def solve_correction(self, tap_std: Tensor) -> Tensor:
        """The MAP change of the kernel, given the prior standard deviation `tap_std` of each tap."""

        def apply_normal(change: Tensor) -> Tensor:
            return change + tap_std * self._apply_adjoint(self.apply_jacobian(tap_std * change[0, 0]))

        right_side = (tap_std * self._apply_adjoint(self.values))[None, None]
        return (
            tap_std
            * conjugate_gradients(apply_normal, right_side, lambda x: x, steps=KERNEL_STEPS, tolerance=1e-6)[0, 0]
        )
