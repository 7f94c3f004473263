"""Magnetic resonance imaging, from one coil or many."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import skimage.metrics
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from acdc_exp.core.constraints import NonNegativeInt
from acdc_exp.core.errors import UserError
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import get_shape, join_complex, split_complex
from acdc_exp.data.scans import KSPACE_SUFFIXES, MAX_COILS, Given, KSpace, Scan, open_kspace
from acdc_exp.estimation.coils import (
    MIN_CALIBRATION,
    Region,
    estimate_espirit_maps,
    estimate_kspace_noise,
    estimate_noise_covariance,
    find_calibration_region,
    orthonormalise_sets,
    reconstruct_low_resolution,
)
from acdc_exp.likelihoods import WhiteGaussian
from acdc_exp.operators.mri import (
    Crop,
    LinePattern,
    WhitenedMRI,
    mix_coils,
    sample_kspace_lines,
    simulate_coil_maps,
    to_images,
    to_kspace,
)
from acdc_exp.solvers.base import Problem
from acdc_exp.tasks.base import Outcome
from acdc_exp.tasks.instrument import Instrument, Slice

PEAK = 1.1  # the zero-filled image's maximum above black, in a range of 2; the full image's can be much higher
DISPLAY_PEAK = 1.5  # the same in the preview of a scan
MAP_ERROR = 0.004  # the model error of estimated maps, as a noise std on the solver's scale
MIN_NOISE_CONDITION = 2  # of the coils' covariance, from which they are whitened; white noise measures up to 1.5
AIR = 0.1  # of the peak, below which a pixel is background


def _compute_unit(kspace: Tensor) -> float:
    """What 1 on the solver's scale is in the units of `kspace`."""
    return float(to_images(kspace).abs().norm(dim=0).max()) / PEAK


def _estimate_colouring(kspace: Tensor, sampled: Tensor) -> Tensor:
    """The square root of the coils' error covariance, over its median eigenvalue; the identity if nearly white."""
    variances, vectors = torch.linalg.eigh(estimate_noise_covariance(kspace, sampled))
    variances = variances + (MAP_ERROR * _compute_unit(kspace)) ** 2
    if variances[-1] < MIN_NOISE_CONDITION * variances[0]:
        return torch.eye(len(kspace), dtype=kspace.dtype)
    return vectors * (variances / variances.quantile(0.5)).sqrt() @ vectors.mH


@dataclass(frozen=True, kw_only=True)
class MagneticResonance(Instrument):
    acceleration: Annotated[float, Field(ge=1)]
    centre: NonNegativeInt
    pattern: LinePattern
    coils: Annotated[int, Field(ge=1, le=MAX_COILS)]
    maps: Path | np.ndarray | None = None
    simulation_only = ("acceleration", "centre", "pattern", "coils")
    suffixes, advice = KSPACE_SUFFIXES, "check the coil maps, and that k-space is centred"

    def get_max_batch_size(self) -> int:
        return 1

    def prepare_truth(self, pixels: Tensor) -> Tensor:
        return pixels.mean(0, True)

    def get_signal_mask(self, truth: Tensor) -> Tensor:
        """In air, a scan's root sum of squares is only its noise floor."""
        return truth + 1 > AIR * (truth.amax((1, 2, 3), keepdim=True) + 1)

    def compute_task_scores(self, outcome: Outcome) -> dict[str, float]:
        """For a fastMRI file, its metrics of this slice: on the central square, with the volume's data range."""
        if not (isinstance(operator := outcome.true.operator, WhitenedMRI) and operator.crop):
            return {}
        height, width = outcome.truth.shape[1:]
        rows = slice(max(height - width, 0) // 2, (height + width) // 2)
        truth, image = ((pixels[0, rows].double().numpy() + 1) / 2 for pixels in (outcome.truth, outcome.image))
        error = max(float(np.mean((image - truth) ** 2)), 1e-12)
        return {
            "fastmri_psnr": -10 * math.log10(error),
            "fastmri_ssim": float(skimage.metrics.structural_similarity(truth, image, data_range=1)),
            "fastmri_nmse": error / max(float(np.mean(truth**2)), 1e-12),
        }

    def _undersample(self, kspace: Tensor, acquired: Tensor | bool, crop: Crop | None, name: str, seed: int) -> Problem:
        """`kspace` is that of an image whose magnitude runs from 0 to 2. Only `acquired` samples can be kept."""
        draws, noise = (BatchGenerator.for_images([name], seed, purpose) for purpose in ("operator", "measurement"))
        if not isinstance(likelihood := self.get_simulated_noise(), WhiteGaussian):
            raise UserError("k-space has white noise; leave out task.photons and task.correlation")
        noisy = join_complex(likelihood.sample(split_complex(kspace[None]), noise))[0]
        kept = sample_kspace_lines(kspace.shape[2], self.acceleration, self.centre, self.pattern, draws.rngs[0])
        return self._build_slice(noisy * (kept & acquired), crop, 0, is_simulated=True).problem

    def simulate(self, truth: Tensor, names: Sequence[str], seed: int) -> Problem:
        knots = torch.from_numpy(
            BatchGenerator.for_images(names, seed, "phase").rngs[0].normal(0, 1, (1, 1, 4, 4))
        ).float()
        phase = F.interpolate(knots, truth.shape[2:], mode="bicubic", align_corners=True)[0]
        image = torch.polar(truth[0].mean(0, True).cpu() + 1, phase)
        kspace = to_kspace(image * simulate_coil_maps(self.coils, *truth.shape[2:]))
        return self._undersample(kspace, True, None, names[0], seed).to(truth.device)

    def from_scan(self, scan: Any, name: str, seed: int) -> Problem:
        """`scan` is a `KSpace` whose image runs from 0 to 1. Its zero padding gets no noise, and is not sampled."""
        kspace = torch.from_numpy(2 * scan.samples)
        return self._undersample(kspace, kspace.any(0), scan.crop, name, seed)

    def open(self, given: Given) -> Scan:
        return open_kspace(given)

    def build_slice(self, scan: Scan, index: int) -> Slice:
        data: KSpace = scan.read(index)
        return self._build_slice(torch.from_numpy(data.samples), data.crop, index, is_simulated=False)

    def _get_maps(self, kspace: Tensor, whitening: Tensor, region: Region | None, index: int) -> Tensor:
        """Orthonormal maps (sets, coils, H, W) for whitened `kspace`."""
        if self.maps is not None:
            scan = open_kspace(self.maps, has_sets=True)
            maps = torch.from_numpy(scan.read(index % scan.slices).samples)
            if maps.shape[1:] != kspace.shape:
                shapes = f"{tuple(maps.shape[1:])}, but the k-space is {tuple(kspace.shape)}"
                raise UserError(f"task.maps is {shapes}; make them equal")
            if not maps.any():
                raise UserError("task.maps is all zeros")
            return orthonormalise_sets(mix_coils(whitening, maps[maps.flatten(1).any(1)] / maps.abs().max()))
        if len(kspace) == 1:
            return torch.ones_like(kspace[None])
        if region is None:
            raise UserError(
                f"the k-space has no fully sampled centre of {MIN_CALIBRATION}×{MIN_CALIBRATION} to find the coil "
                "maps from; set task.maps"
            )
        return estimate_espirit_maps(kspace, region, estimate_kspace_noise(kspace, kspace.any(0)))

    def _build_slice(self, kspace: Tensor, crop: Crop | None, index: int, is_simulated: bool) -> Slice:
        """The smooth phase goes into the maps, which leaves the prior a real image and a faint imaginary one."""
        if not (sampled := kspace.any(0)).any():
            raise UserError("the k-space is all zeros")
        peak = divmod(int(kspace.abs().sum(0).argmax()), kspace.shape[2])
        if all(abs(position / size - 0.5) > 0.4 for position, size in zip(peak, sampled.shape, strict=True)):
            raise UserError("the k-space has its peak in a corner; centre it with fftshift")
        raw_unit, region = _compute_unit(kspace), find_calibration_region(sampled)
        colouring = _estimate_colouring(kspace, sampled)
        kspace = mix_coils(whitening := colouring.inverse(), kspace)
        unit = _compute_unit(kspace)
        maps, phase = self._get_maps(kspace / unit, whitening, region, index), torch.ones_like(kspace[0])
        if region:
            phase = torch.exp(1j * (maps[0].conj() * reconstruct_low_resolution(kspace, region)).sum(0).angle())

        gain = unit if is_simulated else DISPLAY_PEAK / PEAK * unit / raw_unit
        operator = WhitenedMRI(maps * phase, sampled, colouring, gain, crop)
        operator.is_nearly_real = region is not None
        configured = None if is_simulated else self.get_configured_noise()
        noise_std = configured.level if configured else estimate_kspace_noise(kspace, sampled)
        y, origin = split_complex(kspace[None] / unit) + operator(operator.origin), operator.origin
        likelihood = WhiteGaussian(math.hypot(noise_std / unit, MAP_ERROR))

        def to_physical_units(x: Tensor) -> Tensor:
            image = operator.compute_magnitude(x)[0, 0] * phase * join_complex(x - origin)[0, 0].sgn()
            return unit * image[crop or ...]

        estimates = {"sampled": sampled.float().mean().item(), "scan_noise": noise_std, "map_sets": len(maps)}
        return Slice(Problem(y, operator, likelihood, get_shape(origin)), to_physical_units, unit / gain, estimates)
