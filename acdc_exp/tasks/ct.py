"""Computed tomography."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import scipy.ndimage
import torch
from pydantic import Field
from torch import Tensor

from acdc_exp.core.constraints import NonNegative, Positive, PositiveInt
from acdc_exp.core.errors import UserError
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import Shape, apply_gaussian_filter
from acdc_exp.data.files import ARRAY_SUFFIXES
from acdc_exp.data.files.arrays import load_array
from acdc_exp.data.files.image_file import check_finite
from acdc_exp.data.projections import PROJECTION_SUFFIXES, average_frames, convert_to_degrees, open_projections
from acdc_exp.data.scans import Given, Scan
from acdc_exp.data.text_arrays import read_table
from acdc_exp.estimation.detector import estimate_bin_offsets, find_erratic_bins
from acdc_exp.estimation.projections import Sinogram, calibrate_projections, infer_axes
from acdc_exp.estimation.sinogram import (
    estimate_arc,
    estimate_rotation_axis,
    estimate_sinogram_noise,
    estimate_truncation,
)
from acdc_exp.likelihoods import WhiteGaussian
from acdc_exp.operators import Operator
from acdc_exp.operators.ct import CTGeometry, CTProjector, Tomography
from acdc_exp.operators.ct.fbp import interpolate_missing, reconstruct_fbp
from acdc_exp.operators.ct.projector import ANGLES_PER_PIXEL
from acdc_exp.solvers.base import Problem
from acdc_exp.tasks.instrument import Instrument, Slice

SMOOTH_CUTOFF = 0.8  # of the FBP that gives the intensity range
HEADROOM = 0.2  # beyond the range of a smooth FBP, so that the solver's range clips nothing
PROJECTOR_ERROR = 0.08  # the model error, as a fraction of the std of differences between neighbouring bins
JOSEPH_BLUR = 0.443  # the Gaussian with the variance of Joseph's interpolation kernel, cos²θ/6 over θ up to 45°
PROX_TOLERANCE = 3e-4  # of the x-update; 1e-5 takes a quarter more projections and gains 0.03 dB
MAX_SIDE = 4096


def _convert_to_pixel_means(x: Tensor) -> Tensor:
    """A fit to real bins also inverts the blur of Joseph's interpolation. This restores it."""
    return apply_gaussian_filter(x, JOSEPH_BLUR)


@dataclass(frozen=True, kw_only=True)
class ComputedTomography(Instrument):
    """The keys are described in docs/ct.md."""

    angles: PositiveInt | list[float] | np.ndarray | Path | None = None
    arc: Annotated[float, Field(gt=0, le=720)] | None = None
    bins: PositiveInt | None = None
    side: Annotated[int, Field(ge=1, le=MAX_SIDE)] | None = None
    pixel: Positive | None = None
    centre: float | None = None
    source: Positive | None = None
    detector: NonNegative = 0.0
    every: PositiveInt = 1
    binning: PositiveInt = 1
    axes: list[Literal["angles", "rows", "bins"]] | None = None
    flats: Path | np.ndarray | None = None
    darks: Path | np.ndarray | None = None
    rings: bool = True
    suffixes, advice = PROJECTION_SUFFIXES, "check task.angles, task.centre and task.axes"

    @cached_property
    def listed(self) -> np.ndarray | None:
        """The angles in degrees, if `angles` lists them."""
        if self.angles is None or isinstance(self.angles, int):
            return None
        if self.arc:
            raise UserError("task.angles lists the angles, so leave out task.arc")
        read = load_array if str(self.angles).lower().endswith(tuple(ARRAY_SUFFIXES)) else read_table
        if isinstance(self.angles, Path) and not self.angles.is_file():
            raise UserError(f"task.angles={self.angles} is not a file; check the path")
        angles = np.array(read(self.angles) if isinstance(self.angles, Path) else self.angles).squeeze()
        if angles.ndim > 1 or not angles.size or angles.dtype.kind not in "uif":
            raise UserError(f"task.angles holds {angles.dtype} of shape {angles.shape}; give one number for each view")
        return convert_to_degrees(np.atleast_1d(check_finite(angles.astype(float), "task.angles")))

    def _build_geometry(self, size: tuple[int, int], angles: np.ndarray, bins: int, centre: float) -> CTGeometry:
        binning = self.binning
        magnification = 1 + self.detector / (self.source or math.inf)
        pixel, offset = self.pixel or 1 / magnification, centre - (bins - 1) / 2
        if self.source and self.source / binning <= pixel * math.hypot(*size) / 2:
            raise UserError(f"task.source={self.source:g} is inside the image; it is measured in bins of the detector")
        # scikit-image rotates an even image about the pixel after its centre, and ASTRA about the centre.
        shift = int(size[1] % 2 == bins % 2 == 0 and abs(offset - 0.5) < 0.2)
        source = self.source and self.source / binning
        return CTGeometry(*size, tuple(angles.tolist()), bins, centre, pixel, shift, source, self.detector / binning)

    def operator(self, shape: Shape, noise: BatchGenerator, noise_std: float) -> Operator:
        """With only the counts `angles` and `bins`, it is the geometry of Pritchard and Parhi."""
        if self.side not in (None, max(shape[2:])) or self.binning > 1:
            raise UserError("task.side and task.binning are for mode=restore; set dataset.size instead")
        if self.axes or self.flats is not None or self.darks is not None or not self.rings:
            raise UserError("task.axes, task.flats, task.darks and task.rings are for mode=restore; leave them out")
        count = self.angles if isinstance(self.angles, int) else math.ceil(ANGLES_PER_PIXEL * max(shape[2:]))
        if self.listed is None and self.every == 1 and (self.arc, self.source, self.centre, self.pixel) == (None,) * 4:
            return Tomography(shape, count, self.bins)
        arc = self.arc or (360 if self.source else 180)
        angles = np.arange(count) * arc / count if self.listed is None else self.listed
        bins = self.bins or math.ceil(math.hypot(*shape[2:]) * (1.1 if self.source else self.pixel or 1))
        centre = (bins - 1) / 2 if self.centre is None else self.centre
        return CTProjector(self._build_geometry(shape[2:], angles[:: self.every], bins, centre), channels=shape[1])

    def open(self, given: Given) -> Scan:
        """Each slice is a `Sinogram`, its angles and the axis. All share the middle slice's geometry and projector."""
        data = open_projections(given)
        listed = data.angles if self.listed is None and self.arc is None else self.listed
        view_count = self.angles if isinstance(self.angles, int) else None if listed is None else len(listed)
        axes = infer_axes(data, self.axes, view_count, self.bins)
        rows, bins = (data.shape[axes.index(name)] for name in ("rows", "bins"))
        flat = data.flat if self.flats is None else average_frames(self.flats, "task.flats", rows, bins)
        dark = data.dark if self.darks is None else average_frames(self.darks, "task.darks", rows, bins)
        read = calibrate_projections(data._replace(axes=axes, flat=flat, dark=dark))

        middle = read(rows // 2).line_integrals
        arc = self.arc or (360 if self.source else estimate_arc(middle))
        angles = np.arange(len(middle)) * arc / len(middle) if listed is None else listed
        centre = round(estimate_rotation_axis(middle, angles), 1) if self.centre is None else self.centre
        if not 0 <= centre <= bins - 1:
            raise UserError(f"the rotation axis comes out at bin {centre:g}, off the detector; set task.centre")
        return Scan(rows, lambda index: (read(index), angles, centre))

    def _reduce(self, sinogram: Sinogram, centre: float) -> list[np.ndarray]:
        """The line integrals, their weights and each bin's offset variance, after `every`, `rings` and `binning`."""
        values, is_valid = sinogram.line_integrals[:: self.every], sinogram.is_valid[:: self.every]
        bins, (offsets, variances) = max(values.shape[1] // self.binning, 1), np.zeros((2, values.shape[1]))
        if self.rings:
            is_erratic = find_erratic_bins(sinogram.line_integrals, centre)
            values, is_valid = interpolate_missing(np.where(is_erratic, np.nan, values)), is_valid & ~is_erratic
            offsets, variances = estimate_bin_offsets(values, centre)

        def average_bins(array: np.ndarray) -> np.ndarray:
            return array[..., : bins * self.binning].reshape(*array.shape[:-1], bins, -1).mean(-1, np.float32)

        precisions = average_bins(is_valid)
        if sinogram.counts is not None:  # smoothed, or the weights would correlate with the noise
            precisions *= scipy.ndimage.uniform_filter1d(average_bins(sinogram.counts[:: self.every]), 3, 1)
        weights = np.sqrt(precisions / precisions.mean())
        return [average_bins(values - offsets), weights, average_bins(variances) / self.binning]

    def build_slice(self, scan: Scan, index: int) -> Slice:
        sinogram, angles, centre = scan.read(index)
        values, weights, offset_variances = self._reduce(sinogram, centre)
        bins, binning = values.shape[1], self.binning
        configured = self.get_configured_noise()
        noise_std = configured.level if configured else estimate_sinogram_noise(values * weights)
        total_std = math.hypot(noise_std, PROJECTOR_ERROR * float(np.diff(values).std()) if bins > 1 else 0)

        detector_size, truncation = bins / (self.pixel or 1), estimate_truncation(values)
        side = self.side or round(detector_size)
        margin = max(math.ceil(((1 + truncation) * detector_size - side) / 2), 0) if truncation else 0
        size = side + 2 * margin
        geometry = self._build_geometry((size, size), angles[:: self.every], bins, (centre + 0.5) / binning - 0.5)
        relative_variances = torch.from_numpy(offset_variances / (total_std**2 or 1))
        operator = CTProjector(geometry, torch.from_numpy(weights), relative_variances, margin=margin)

        raw = torch.from_numpy(values)[None, None]
        smooth = reconstruct_fbp(raw, geometry, SMOOTH_CUTOFF, margin)
        low, high = min(float(smooth.flatten()[::7].quantile(0.1)), 0), float(smooth.max())
        black, unit = low - HEADROOM / 4 * (high - low), max((1 + 1.25 * HEADROOM) * (high - low) / 2, 1e-30)
        operator.air, operator.prox_tolerance = -1 - black / unit, PROX_TOLERANCE
        likelihood = WhiteGaussian(operator.scale * total_std / unit)
        problem = Problem(operator.from_raw_measurement(raw / (2 * unit)), operator, likelihood, (1, 1, size, size))
        estimates = {"centre": centre, "views": len(geometry.angles), "scan_noise": noise_std}
        result = Slice(
            problem,
            lambda x: (black + unit * (operator.to_display_image(x)[0, 0] + 1)) / binning,
            unit / binning,
            estimates,
        )
        has_real_bins = sinogram.counts is not None or binning > 1
        return result._replace(as_pixels=_convert_to_pixel_means) if has_real_bins else result

    def build_dry_run_operator(self, shape: Shape) -> Operator:
        return Tomography(shape)
