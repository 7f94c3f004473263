"""Reading a 3-D point-spread function."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.ndimage
import scipy.stats
import torch
from torch import Tensor

from acdc_exp.core.errors import UserError
from acdc_exp.data.files import ARRAY_SUFFIXES, IMAGE_SUFFIXES, get_suffix, open_image_file
from acdc_exp.data.files.arrays import load_array
from acdc_exp.data.files.image_file import VoxelSize
from acdc_exp.data.masks_and_kernels import Pattern, Pick

MAX_SIZE = 257  # along each axis, on the stack's grid


class VolumePsf(NamedTuple):
    values: np.ndarray  # (Z, H, W)
    voxel_size: VoxelSize | None = None

    def resample(self, voxel_size: VoxelSize | None) -> Tensor:
        """On the grid of a stack, with a sum of 1. Unless both voxel sizes are known, they are taken to be equal."""
        steps = np.divide(voxel_size, self.voxel_size) if voxel_size and self.voxel_size else np.ones(3)
        values, sizes = _remove_background(self.values), np.array(self.values.shape)
        shape = sizes if np.allclose(steps, 1, rtol=0.01) else 2 * ((sizes - 1) / 2 / steps + 1e-6).astype(int) + 1
        if shape.max() > MAX_SIZE:
            raise UserError(
                f"task.kernel spans {shape.max()} voxels of the stack, over the limit of {MAX_SIZE}; crop it"
            )
        if shape is not sizes:
            offset = (sizes - 1) // 2 - steps * (shape // 2)
            values = scipy.ndimage.affine_transform(values, steps, offset, tuple(shape), mode="nearest").clip(0)
        if not values.sum() > 0:
            raise UserError("task.kernel has no finite peak above its background; give a point-spread function")
        return torch.from_numpy(values / values.sum()).float()


def _remove_background(values: np.ndarray) -> np.ndarray:
    """An imaged bead lies on a camera's offset, which its lateral faces show."""
    faces = np.concatenate([values[:, [0, -1]].ravel(), values[:, :, [0, -1]].ravel()])
    signal = values - (np.median(faces) if min(values.shape[1:]) > 4 else 0)
    noise_std = scipy.stats.median_abs_deviation(np.diff(faces), scale="normal") / 2**0.5
    return np.where(signal > 3 * noise_std, signal, 0)


def read_volume_psf(pattern: Pattern | None, pick: Pick = None) -> VolumePsf | None:
    """None unless `pattern` is a file of several pages, or a 3-D array whose last axis is not RGB."""
    suffix = get_suffix(pattern) if isinstance(pattern, Path) and pattern.is_file() else None
    if isinstance(pattern, Path) and suffix in ARRAY_SUFFIXES:
        pattern = load_array(pattern, pick, "set task.pick to one, or to its index from 1")
    elif isinstance(pattern, Path) and suffix in IMAGE_SUFFIXES:
        with open_image_file(pattern) as stored:
            series = stored.series[0]
            if series.count == 1:
                return None
            pages = [series.page(index)[..., 0] for index in range(series.count)]
            return VolumePsf(np.stack(pages).astype(float), series.voxel_size)
    if isinstance(pattern, np.ndarray) and pattern.ndim == 3 and len(pattern) > 1 and pattern.shape[2] not in (1, 3):
        return VolumePsf(pattern.astype(float))
    return None
