"""A sensor's defects: missing samples, outliers and banding. Each is corrected only where the data shows it."""

from dataclasses import replace

import torch
from torch import Tensor

from acdc_exp.core.push_pull import fill_push_pull
from acdc_exp.data.image_format import ChannelGroup
from acdc_exp.estimation.banding import estimate_row_offsets
from acdc_exp.estimation.outliers import find_outliers


def fill_missing(pixels: Tensor, missing: Tensor) -> Tensor:
    """An image (C, H, W) with its `missing` samples interpolated, channel by channel to save memory."""
    planes = zip(pixels[:, None, None], missing.expand_as(pixels)[:, None, None], strict=True)
    return torch.cat([fill_push_pull(plane, (~mask).float())[0] for plane, mask in planes])


def correct_defects(part: ChannelGroup, is_detecting: bool) -> tuple[ChannelGroup, dict[str, float]]:
    """`part` with missing samples interpolated, and what was found. Detected outliers become missing samples."""
    pixels, missing, found = part.pixels, part.missing, {}
    if missing is not None:
        pixels, found["missing"] = fill_missing(pixels, missing), int(missing.sum()) / missing.numel()
    if not is_detecting:
        return replace(part, pixels=pixels), found
    if (outliers := find_outliers(pixels)).any():
        missing = outliers if missing is None else missing | outliers
        pixels, found["outliers"] = fill_missing(pixels, missing), int(outliers.sum()) / outliers.numel()
    for name, dims in (("row_banding_255", (1, 2)), ("column_banding_255", (2, 1))):
        if (offsets := estimate_row_offsets(pixels.permute(0, *dims)).permute(0, *dims)).any():
            pixels, found[name] = pixels - offsets, 127.5 * float(offsets.std())
    return replace(part, pixels=pixels, missing=missing), found


def correct_batch(y: Tensor, is_detecting: bool) -> tuple[Tensor, Tensor | None]:
    """`correct_defects` for images y (B, C, H, W) in which NaN is missing. Gives y and the weights of `Problem`."""
    masks = [None if image.isfinite().all() else ~image.isfinite() for image in y]
    parts = [ChannelGroup(image.nan_to_num(0, 0, 0), missing=mask) for image, mask in zip(y, masks, strict=True)]
    parts = [correct_defects(part, is_detecting)[0] for part in parts]
    weights = torch.stack([part.get_measured_mask() for part in parts])
    return torch.stack([part.pixels for part in parts]), None if weights.all() else weights.float()
