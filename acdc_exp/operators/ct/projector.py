"""The CT measurement operator."""

import math

import torch
import torch.nn.functional as F
from scipy.fft import next_fast_len
from torch import Tensor
from torch.fft import fftfreq, irfft2, rfft2, rfftfreq

from acdc_exp.core.constraints import PositiveInt
from acdc_exp.core.optimize import LinearMap
from acdc_exp.core.tensors import BatchScalar, Shape
from acdc_exp.operators.base import LinearOperator
from acdc_exp.operators.ct.fbp import apply_ramp_filter, interpolate_missing, reconstruct_fbp
from acdc_exp.operators.ct.geometry import CTGeometry
from acdc_exp.operators.ct.system_matrix import back_project, compute_norm, project

# Pritchard and Parhi's: the length of the image's longer side, and the counts of views and bins.
DOMAIN_SIZE, ANGLES_PER_PIXEL, BINS_PER_PIXEL = 256, 200 / 512, 400 / 512


class CTProjector(LinearOperator):
    """A = Q · weights · R/‖R‖ for the Radon transform R. x is (B, C, H, W), and y is (B, C, views, bins).

    weights: (views, bins), proportional to 1 / noise std and near 1 on average; 0 marks a missing sample.
    offset_variances: (bins,), of an unknown offset in each bin, relative to the noise variance at a weight of 1.
        Q whitens the sum of noise and offsets, which is equivalent to fitting the offsets jointly with x.
    margin: the pixels on each side that only model an object wider than the detector, and are not shown.
    """

    task, measurement_is_image = "ct", False
    prox_steps, prox_tolerance = 12, 1e-5
    air = -1.0  # the value of x that does not attenuate
    shape: Shape
    weights: Tensor
    view_mean_gains: Tensor | None

    def __init__(
        self,
        geometry: CTGeometry,
        weights: Tensor | None = None,
        offset_variances: Tensor | None = None,
        channels: int = 1,
        margin: int = 0,
    ) -> None:
        super().__init__()
        self.geometry, self.margin, self.shape = geometry, margin, (1, channels, geometry.height, geometry.width)
        self.scale, weights = self._compute_scale(), torch.ones(()) if weights is None else weights
        gains = None if offset_variances is None else (1 + offset_variances * weights.square().sum(0)).rsqrt()
        self.has_missing_samples = not weights.all()
        self.register_buffer("weights", self.scale * weights)
        self.register_buffer("view_mean_gains", gains)

    def _compute_scale(self) -> float:
        ones = torch.ones(1, 1, *self.shape[2:])  # nearly the top singular vector
        return float(ones.norm() / project(ones, self.geometry).norm())

    def _whiten_offsets(self, y: Tensor, power: int = 1) -> Tensor:
        """Apply Q, or with `power=-1` its inverse: scale each bin's weighted mean over the views by its gain."""
        if self.view_mean_gains is None:
            return y
        direction = F.normalize(self.weights, dim=0)
        return y + (self.view_mean_gains**power - 1) * direction * (direction * y).sum(2, True)

    def forward(self, x: Tensor) -> Tensor:
        return self._whiten_offsets(self.weights * project(x, self.geometry))

    def adjoint(self, y: Tensor) -> Tensor:
        return back_project(self.weights * self._whiten_offsets(y), self.geometry)

    def _measure_air(self, like: Tensor) -> Tensor:
        return self(like.new_full((1, 1, *self.shape[2:]), self.air))

    def from_raw_measurement(self, sinograms: Tensor) -> Tensor:
        """The inverse of `to_raw_measurement`."""
        return self._whiten_offsets(2 * self.weights * sinograms) + self._measure_air(sinograms)

    def to_raw_measurement(self, y: Tensor) -> Tensor:
        """The line integrals of (x − air)/2, in bins. With any other zero, the frame would cast streaks in FBP."""
        sinograms = self._whiten_offsets(y - self._measure_air(y), -1) / (2 * self.weights)
        if not self.has_missing_samples:
            return sinograms
        return y.new_tensor(interpolate_missing(sinograms.numpy(force=True)))  # a weight of 0 gives a non-finite value

    def filtered_back_projection(self, y: Tensor, cutoff: float | None = None) -> Tensor:
        """With a Hann window that ends at `cutoff` times the Nyquist frequency, if given."""
        return 2 * reconstruct_fbp(self.to_raw_measurement(y), self.geometry, cutoff, self.margin) + self.air

    def first_guess(self, y: Tensor) -> Tensor:
        return self.filtered_back_projection(y)

    def to_display_image(self, x: Tensor) -> Tensor:
        return x[..., self.margin : x.shape[-2] - self.margin, self.margin : x.shape[-1] - self.margin]

    def preview_measurement(self, y: Tensor) -> Tensor:
        return 2 * self.to_raw_measurement(y) / (self.geometry.pixel * max(self.shape[2:])) - 1

    def export_parameters(self, index: int) -> dict[str, Tensor]:
        return {"angles": torch.tensor(self.geometry.angles), "pixel": torch.tensor(self.geometry.pixel)}

    def preconditioner(self, weight: BatchScalar) -> LinearMap:
        """With many views, AᵀA is a filter that falls as density / (π · frequency)."""
        geometry = self.geometry
        density = self.scale**2 * len(geometry.angles) * geometry.pixel**3 * geometry.magnification
        size = [next_fast_len(length + length // 4, real=True) for length in self.shape[2:]]
        frequency = torch.hypot(fftfreq(size[0])[:, None], rfftfreq(size[1])).clamp(max=0.1)
        power = (density / (math.pi * frequency)).clamp(max=1)

        def apply_inverse_filter(residual: Tensor) -> Tensor:
            spectrum = rfft2(residual, s=size) / (power.to(residual.device, non_blocking=True) + weight)
            return irfft2(spectrum, s=size)[..., : geometry.height, : geometry.width]

        return apply_inverse_filter


class Tomography(CTProjector):
    """The setting of Pritchard and Parhi, for images of `shape`: A = R/(1 + ‖R‖).

    The `angles` are equispaced on [0, 180°), and the `bins` are strips that span the image's diagonal.
    """

    prox_steps = LinearOperator.prox_steps

    def __init__(self, shape: Shape, angles: PositiveInt | None = None, bins: PositiveInt | None = None) -> None:
        size = max(shape[2:])
        angles, bins = angles or math.ceil(ANGLES_PER_PIXEL * size), bins or math.ceil(BINS_PER_PIXEL * size)
        degrees, pixel = tuple(180 * k / angles for k in range(angles)), bins / math.hypot(*shape[2:])
        super().__init__(CTGeometry(*shape[2:], degrees, bins, (bins - 1) / 2, pixel, has_strips=True))
        self.shape = shape

    def _compute_scale(self) -> float:
        norm = compute_norm(self.geometry)
        scale = 1 / (self.geometry.pixel * max(self.shape[2:]) / DOMAIN_SIZE + norm)
        self.curvature = (scale * norm) ** 2
        return scale

    def compute_squared_norm(self, like: Tensor, steps: int = 0) -> BatchScalar:
        return self.curvature * (1 + 1e-4)

    def filtered_back_projection(self, y: Tensor, cutoff: float | None = None) -> Tensor:
        """Through the adjoint, which for strips has no interpolation error."""
        geometry, filtered = self.geometry, apply_ramp_filter(self.to_raw_measurement(y), cutoff)
        return 2 * math.pi / (len(geometry.angles) * geometry.pixel**2) * back_project(filtered, geometry) + self.air
