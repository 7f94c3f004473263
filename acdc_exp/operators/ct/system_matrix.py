"""The Radon transform as a sparse matrix, with its exact transpose.

Flipping the image maps rays to rays. Only rays whose normal points into the first quadrant are stored, once each, and
they are applied to four flipped copies of the image. For equispaced angles that is a quarter of the matrix.
"""

import math
import warnings
from functools import lru_cache
from typing import Any

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from torch import Tensor

from acdc_exp.core.errors import UserError
from acdc_exp.core.optimize import LinearMap
from acdc_exp.operators.ct.geometry import CTGeometry

FLIPS = ((), (1,), (0,), (0, 1))  # of (rows, columns), for a normal with x < 0, with y < 0, and with both
MAX_WEIGHTS = 400_000_000  # 16 bytes each
LANCZOS_RADIUS = 4
RAYS_PER_BLOCK = 128  # keeps the temporary arrays in the CPU cache
BUNDLE_WIDTH = 16  # in bins; rays are ordered by bundle and then by angle, so consecutive rays share cached pixels


def _convert_matrix(matrix: Any, device: torch.device, dtype: torch.dtype) -> LinearMap:
    """A SciPy CSR matrix as its product with a dense matrix."""
    offsets, indices = (torch.from_numpy(array).to(device, torch.int32) for array in (matrix.indptr, matrix.indices))
    weights, shape = torch.from_numpy(matrix.data).to(device, dtype), matrix.shape
    with warnings.catch_warnings(action="ignore"):  # that CSR support is in beta
        is_mkl = device.type == "cpu" and torch.backends.mkl.is_available()
        csr = torch.sparse_csr_tensor(offsets, indices, weights, shape, check_invariants=False) if is_mkl else None

    def multiply(dense: Tensor) -> Tensor:
        dense = dense.reshape(-1).view(dense.shape)  # the fast kernels need a last stride of 1, even for one column
        if csr is not None and dense.shape[1] <= len(FLIPS):  # for one image, MKL takes a third less time
            return csr @ dense
        return F.embedding_bag(
            indices, dense, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
        )

    return multiply


def _integrate_footprint(offsets: np.ndarray, long: np.ndarray, short: np.ndarray) -> np.ndarray:
    """The cumulative distribution of a pixel's projection: the convolution of two boxes of widths `long` ≥ `short`."""
    tail = np.maximum((long + short) / 2 - np.abs(offsets), 0)
    ramp = np.minimum(tail, short)
    return 0.5 + np.copysign(0.5 - (tail - ramp + ramp**2 / (2 * short)) / long, offsets)


def _trace_rays(geometry: CTGeometry, normals: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, ...]:
    """The weights, their pixel indices, and each ray's count of them. A ray steps by rows, or if flatter by columns."""
    height, width = geometry.height + geometry.axis_shift, geometry.width + geometry.axis_shift
    cos, sin, distances = (values[:, None, None] for values in (normals.real, normals.imag, distances / geometry.pixel))
    is_steep = cos >= sin
    step_count, cell_count = np.where(is_steep, height, width), np.where(is_steep, width, height)
    steps = np.arange(max(height, width), dtype=np.int32)[None, None]
    slope = np.where(is_steep, cos, -sin)  # of the distance from the ray, from one cell to the next
    crossings = (distances + (steps - (step_count - 1) / 2) * np.where(is_steep, sin, -cos)) / slope
    crossings = (crossings + (cell_count - 1) / 2).astype(np.float32)

    long, short = np.maximum(cos, sin).astype(np.float32), np.minimum(cos, sin).clip(1e-9).astype(np.float32)
    aperture = 1 / (geometry.pixel * geometry.magnification)
    radius = (long + short + aperture) / (2 * long) if geometry.has_strips else np.ones_like(long)
    cells = np.floor(crossings - radius) + np.arange(1, math.ceil(2 * radius.max()) + 1, dtype=np.float32)[:, None]
    offsets = np.abs(cells - crossings)
    if geometry.has_strips:
        upper, lower = (_integrate_footprint(long * offsets + sign * aperture / 2, long, short) for sign in (1, -1))
        weights = (upper - lower) * (geometry.pixel / aperture)
    else:
        weights = (1 - offsets) * (geometry.pixel / long)

    cells = cells.astype(np.int32)
    is_used = (weights > 0) & (cells >= 0) & (cells < cell_count.astype(np.int32)) & (steps < step_count)
    step_stride, cell_stride = (np.where(is_steep, *pair).astype(np.int32) for pair in ((width, 1), (1, width)))
    return weights[is_used], (steps * step_stride + cells * cell_stride)[is_used], is_used.sum((1, 2))


def _build_ray_matrix(geometry: CTGeometry, normals: np.ndarray, distances: np.ndarray) -> Any:
    """One row for each ray. The buffers grow in place, because concatenating blocks would double the peak memory."""
    buffers = bytearray(), bytearray(), bytearray(4)
    for start in range(0, len(normals), RAYS_PER_BLOCK):
        block = slice(start, start + RAYS_PER_BLOCK)
        weights, pixels, counts = _trace_rays(geometry, normals[block], distances[block])
        for buffer, values in zip(buffers, (weights, pixels, counts.astype(np.int32)), strict=True):
            buffer.extend(values.tobytes())
    weights, pixels, counts = map(np.frombuffer, buffers, (np.float32, np.int32, np.int32))
    pixel_count = (geometry.height + geometry.axis_shift) * (geometry.width + geometry.axis_shift)
    return scipy.sparse.csr_array((weights, pixels, counts.cumsum(dtype=np.int32)), (len(normals), pixel_count))


def _build_detector_shift(geometry: CTGeometry) -> tuple[np.ndarray, Any]:
    """Detector positions that are symmetric about the axis, and the matrix that interpolates the bins from them."""
    symmetric_centre = round(2 * geometry.centre) / 2
    shift = symmetric_centre - geometry.centre
    radius = LANCZOS_RADIUS if shift else 0
    lags = np.arange(-radius, radius + 1) - shift
    taps = np.sinc(lags) * np.sinc(lags / (radius + 1))
    positions = np.arange(-radius, geometry.bins + radius) - symmetric_centre
    shape = geometry.bins, len(positions)
    return positions, scipy.sparse.diags_array(list(taps / taps.sum()), offsets=range(len(taps)), shape=shape)


@lru_cache(maxsize=2)
@torch.inference_mode(False)  # cached tensors outlive the caller's inference mode
def _build_matrices(geometry: CTGeometry, device: torch.device, dtype: torch.dtype) -> list[LinearMap]:
    """Pixels to stored rays and its transpose; then stored rays and flips to the sinogram, and its transpose."""
    positions, detector_shift = _build_detector_shift(geometry)
    size = max(geometry.height, geometry.width)
    weights_per_ray = size * (1 + 0.8 / geometry.pixel if geometry.has_strips else 2)

    def check_size(ray_count: float) -> None:
        if ray_count * weights_per_ray > MAX_WEIGHTS:
            raise UserError(
                f"{len(geometry.angles)} views of {geometry.bins} bins on a grid of {size} are over the limit of "
                f"{MAX_WEIGHTS:,} projector weights; use a smaller image, or raise task.binning or task.every"
            )

    check_size(len(geometry.angles) * geometry.bins / 8)  # a lower bound, before any large allocation
    normals, distances = (values.ravel() for values in geometry.get_rays(positions))
    normals, distances = np.where(distances < 0, -normals, normals), np.abs(distances)
    flips = (normals.real < 0) + 2 * (normals.imag < 0)
    normals = np.abs(normals.real) + 1j * np.abs(normals.imag)
    keys = np.angle(normals).round(6) + 1j * distances.round(6)
    _, stored, inverse = np.unique(keys, return_index=True, return_inverse=True)
    check_size(len(stored))

    order = np.argsort(distances[stored] // BUNDLE_WIDTH, stable=True)
    rays = _build_ray_matrix(geometry, normals[stored[order]], distances[stored[order]])
    columns = len(FLIPS) * np.argsort(order)[inverse] + flips
    selection = scipy.sparse.eye_array(len(FLIPS) * len(stored), format="csr")[columns]
    detector = scipy.sparse.kron(scipy.sparse.eye_array(len(geometry.angles)), detector_shift, "csr") @ selection
    return [_convert_matrix(matrix, device, dtype) for matrix in (rays, rays.T.tocsr(), detector, detector.T.tocsr())]


class _Projection(torch.autograd.Function):
    """The derivative is the opposite direction; autograd through the sparse product would take gigabytes."""

    @staticmethod
    def forward(context: Any, values: Tensor, geometry: CTGeometry, is_adjoint: bool) -> Tensor:
        context.opposite = geometry, not is_adjoint
        rays, rays_transposed, detector, detector_transposed = _build_matrices(geometry, values.device, values.dtype)
        batch_shape, count, padding = values.shape[:2], values.shape[0] * values.shape[1], geometry.axis_shift
        if is_adjoint:
            sums = detector_transposed(values.detach().reshape(count, -1).T).view(-1, len(FLIPS) * count)
            copies = rays_transposed(sums).view(geometry.height + padding, -1, len(FLIPS), count)
            image = torch.stack([copies[:, :, k].flip(axes) for k, axes in enumerate(FLIPS)]).sum(0)
            return image[: geometry.height, : geometry.width].permute(2, 0, 1).unflatten(0, batch_shape).contiguous()
        image = F.pad(values.detach(), (0, padding, 0, padding)).flatten(0, 1).permute(1, 2, 0)  # centred on the axis
        copies = torch.stack([image.flip(axes) for axes in FLIPS], 2).reshape(-1, len(FLIPS) * count)
        sinogram = detector(rays(copies).view(-1, count))
        return sinogram.T.reshape(*batch_shape, len(geometry.angles), geometry.bins)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return _Projection.apply(gradients[0], *context.opposite), None, None


def project(images: Tensor, geometry: CTGeometry) -> Tensor:
    """The line integrals (B, C, views, bins) of `images` (B, C, H, W), with lengths in bins."""
    return _Projection.apply(images, geometry, False)


def back_project(sinograms: Tensor, geometry: CTGeometry) -> Tensor:
    """The adjoint of `project`."""
    return _Projection.apply(sinograms, geometry, True)


@lru_cache
def compute_norm(geometry: CTGeometry) -> float:
    """The operator norm of `project`, by power iteration. The top singular value is isolated, so few steps suffice."""
    x = torch.ones(1, 1, geometry.height, geometry.width)
    for _ in range(6):
        x = back_project(project(x / x.norm(), geometry), geometry)
    return math.sqrt(x.norm())
