"""Users' masks and kernels."""

import warnings
from pathlib import Path

import numpy as np
import scipy.ndimage
import torch
from PIL import Image
from torch import Tensor

from acdc_exp.core.errors import UserError
from acdc_exp.data.conversion import convert_to_array, has_alpha_channel
from acdc_exp.data.files import ARRAY_SUFFIXES, IMAGE_SUFFIXES, get_suffix, open_image_file
from acdc_exp.data.files.arrays import load_array, wrap_array
from acdc_exp.data.files.image_file import ImageFile, check_finite, check_size
from acdc_exp.data.text_arrays import read_table

MAX_KERNEL_SIDE = 1025
PAINT_COLOURS = 32  # a layer with more is a photograph
MIN_SIDE_WITH_BACKGROUND = 5
MIN_BACKGROUND_MASS = 0.1  # relative to the kernel's own mass; a fainter background is kept
MAD_TO_STD = 1.48
Pattern = Path | np.ndarray | Image.Image
Pick = int | str | None  # which array of a .mat or .npz file


def _get_name(pattern: Pattern) -> object:
    return pattern if isinstance(pattern, Path) else "array" if isinstance(pattern, np.ndarray) else "image"


def _is_image(pattern: Pattern) -> bool:
    return get_suffix(pattern) in IMAGE_SUFFIXES if isinstance(pattern, Path) else isinstance(pattern, Image.Image)


def _read_colours(stored: ImageFile) -> tuple[np.ndarray, np.ndarray | None]:
    """Its colours, and its alpha in [0, 1] if any of it is transparent."""
    series = stored.series[0]
    if series.count > 1 or len(stored.series) > 1:
        raise UserError(f"{series.name} has several pages; save the one that is meant")
    page = check_finite(series.page(0), series.name)
    white = 1 if page.dtype.kind in "bf" else np.iinfo(page.dtype).max
    colours = page[..., : 3 if series.is_colour else 1].astype(np.float32)
    alpha = None if series.alpha is None or page[..., series.alpha].min() == white else page[..., series.alpha] / white
    return white - colours if series.is_inverted else colours, alpha


def _read(pattern: Pattern, pick: Pick) -> tuple[np.ndarray, np.ndarray | None]:
    if isinstance(pattern, Path) and not pattern.is_file():
        raise UserError(f"{pattern} is not a file; check the path")
    suffix = get_suffix(pattern) if isinstance(pattern, Path) else ""
    if pick is not None and suffix not in (".mat", ".npz"):
        raise UserError(f"task.pick chooses from a .mat or .npz file, which {_get_name(pattern)} is not; leave it out")
    if isinstance(pattern, Image.Image):
        pixels = np.atleast_3d(convert_to_array(pattern, "the image"))
        return _read_colours(wrap_array(lambda: pixels, "the image", -1, has_alpha_channel(pattern)))
    if isinstance(pattern, np.ndarray):
        values = pattern
    elif suffix in IMAGE_SUFFIXES:
        with open_image_file(pattern) as stored:
            return _read_colours(stored)
    else:
        values = (
            load_array(pattern, pick, "set task.pick to one, or to its place from 1")
            if suffix in ARRAY_SUFFIXES
            else read_table(pattern)
        )
    while values.ndim > 2 and len(values) == 1:  # the batch and channel axes of a tensor
        values = values[0]
    values = np.atleast_2d(values)
    if values.dtype.kind not in "buif" or not values.size or values.shape[2:] not in ((), (1,), (3,)):
        raise UserError(
            f"{_get_name(pattern)} holds {values.dtype} of shape {values.shape}; save a 2-D array of real numbers"
        )
    check_size(str(_get_name(pattern)), *values.shape[:2])
    return np.atleast_3d(check_finite(values, _get_name(pattern))).astype(np.float32), None


def _flatten_layer(colours: np.ndarray, alpha: np.ndarray | None) -> np.ndarray:
    """On a transparent layer the paint is what counts, whatever its colour."""
    plane = colours.mean(2)
    return plane if alpha is None else plane * alpha if (plane * alpha).any() else alpha


def _find_background(kernel: np.ndarray) -> tuple[float, float] | None:
    """The level and noise std of a uniform background: a camera's offset, or the white paper of a drawing.

    It must cover the border and most of the image. A kernel's own tail does not count, since it slopes outwards.
    """
    if min(kernel.shape) < MIN_SIDE_WITH_BACKGROUND:
        return None
    border, inner_border = _get_border(kernel), _get_border(kernel[1:-1, 1:-1])
    level = float(np.median(border))
    noise_std = MAD_TO_STD * float(np.median(np.abs(np.diff(border, 2)))) / 6**0.5  # unaffected by a smooth slope
    is_faint = level < 2 <= kernel.max()  # rounding to integers flattens a faint tail to a level of 1
    is_background = np.abs(kernel - level) <= 3 * noise_std
    if (
        is_faint
        or abs(level) * kernel.size <= MIN_BACKGROUND_MASS * np.abs(kernel - level).sum()
        or noise_std >= 0.05 * np.abs(kernel - level).max()
        or abs(np.median(inner_border) - level) > noise_std
        or is_background.mean() <= 0.5
        or _get_border(is_background).mean() < 0.85
        or not is_background[[0, 0, -1, -1], [0, -1, 0, -1]].any()
    ):
        return None
    return level, noise_std


def _get_border(image: np.ndarray) -> np.ndarray:
    """The outermost pixels, clockwise."""
    return np.concatenate([image[0, :-1], image[:-1, -1], image[-1, :0:-1], image[:0:-1, 0]])


def _remove_background(kernel: np.ndarray, name: object) -> np.ndarray:
    if (background := _find_background(kernel)) is None:
        return kernel
    level, noise_std = background
    is_inverted = level - kernel.min() > 2 * (kernel.max() - level)
    signal = level - kernel if is_inverted else kernel - level
    warnings.warn(
        f"the kernel {name} has a uniform background of {level:g}, which was subtracted"
        f"{', with dark pixels as the weights' * int(is_inverted)}; give a .npy file to use the values unchanged",
        stacklevel=2,
    )
    return signal * scipy.ndimage.binary_dilation(signal > 4 * noise_std, np.ones((3, 3)))


def read_kernel(pattern: Pattern, pick: Pick = None) -> Tensor:
    """A point-spread function, scaled to sum to 1. Only an image can have a background; numbers are used as given."""
    kernel = _flatten_layer(*_read(pattern, pick))
    if max(kernel.shape) > MAX_KERNEL_SIDE:
        raise UserError(
            f"the kernel {_get_name(pattern)} is over the limit of {MAX_KERNEL_SIDE} pixels a side; crop it"
        )
    if _is_image(pattern):
        kernel = _remove_background(kernel, _get_name(pattern))
    if kernel.sum() <= 1e-6 * np.abs(kernel).sum():
        raise UserError(f"the kernel {_get_name(pattern)} sums to {kernel.sum():g}; a blur kernel needs a positive sum")
    return torch.from_numpy(kernel / kernel.sum()).float()


def _find_marked(colours: np.ndarray, alpha: np.ndarray | None) -> np.ndarray:
    """A pixel that a soft edge touches is partly damaged, so it counts."""
    if alpha is not None and len(solid := colours[alpha == 1]):
        shades = len(np.unique(solid[:: -(-len(solid) // 10_000)], axis=0))
        if shades > PAINT_COLOURS or (shades == 1 and not solid.any() and len(solid) > alpha.size / 2):
            return alpha < 1  # holes erased from a photograph, or from a black sheet
    plane = _flatten_layer(colours, alpha)
    return plane > 0.1 * plane.max()  # above the ripples that JPEG leaves in black


def read_mask(pattern: Pattern, pick: Pick = None, invert: bool | None = None) -> Tensor:
    """True on known pixels. Unless `invert` is given either way, a mask that looks inverted is refused."""
    missing = _find_marked(*_read(pattern, pick)) ^ bool(invert)
    if missing.all():
        raise UserError(f"the mask {_get_name(pattern)} leaves no pixel; make it black where the image is good")
    if not missing.any():
        raise UserError(f"the mask {_get_name(pattern)} is empty; make it white where pixels are missing")
    if (
        invert is None
        and missing.mean() > 0.5
        and scipy.ndimage.minimum_filter(missing, 9).mean() > 0.45 * missing.mean()
        and missing.sum() > 100
    ):
        raise UserError(
            f"the mask {_get_name(pattern)} is white, which means missing, over {missing.mean():.0%} of the image; "
            "set task.invert_mask=true if black marks the damage, or false to confirm"
        )
    return torch.from_numpy(~missing)
