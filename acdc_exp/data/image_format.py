"""Decoding a page into images in the prior's range, and encoding results in the page's dtype, units and layout."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from acdc_exp.data.files.image_file import Series
from acdc_exp.data.intensity_range import add_headroom, exclude_bright_sources, find_customary_range, measure_extent
from acdc_exp.data.no_data import find_missing

Group = tuple[int, int]  # a channel, and the first of some samples: what shares a range and a noise
MAX_SPAN_RATIO = 4  # between the channels of a colour image; beyond it they are separate measurements


@dataclass(frozen=True)
class ChannelGroup:
    """One greyscale or colour image of a page."""

    pixels: Tensor  # (1 or 3, H, W), with black at −1 and white at 1, and not clipped
    alpha: Tensor | None = None  # (H, W) in [0, 1]
    rounding_std: float = 0.0
    group: Group = (0, 0)
    missing: Tensor | None = None  # the samples that hold no measurement, shaped like `pixels`
    is_8_bit: bool = False  # then it is taken to be gamma-encoded, and the file cannot hold more than white

    def get_measured_mask(self) -> Tensor:
        return torch.ones_like(self.pixels, dtype=torch.bool) if self.missing is None else ~self.missing

    def crop(self, rows: slice, columns: slice) -> "ChannelGroup":
        alpha, missing = (mask if mask is None else mask[..., rows, columns] for mask in (self.alpha, self.missing))
        return replace(self, pixels=self.pixels[:, rows, columns], alpha=alpha, missing=missing)


class ImageFormat:
    """The intensity ranges and channel groups of a series.

    Args:
        min_fraction: of a customary range that the data must span, or else its own range is used.
            None takes floats as they are.
        get_known_mask: from the height and width to the pixels that count for the range, or None for all.
        ranges: a cache of `get_range`.
        is_adaptive: whether to leave sparse bright sources above the range, and to split unequal colour channels.
    """

    def __init__(
        self,
        series: Series,
        min_fraction: float | None,
        get_known_mask: Callable[[int, int], Tensor | None] = lambda *size: None,
        ranges: dict[Group, tuple[float, float]] | None = None,
        is_adaptive: bool = False,
    ) -> None:
        self.series, self.min_fraction, self.get_known_mask = series, min_fraction, get_known_mask
        self.read_page, self.ranges = lru_cache(maxsize=1)(series.page), {} if ranges is None else ranges
        self.dtype, sample_count = self.read_page(0).dtype, self.read_page(0).shape[2]
        self.is_adaptive = is_adaptive and self.dtype.itemsize > 1
        is_colour = series.is_colour and not (self.is_adaptive and self._has_unequal_channels())
        singles = [sample for sample in range(3 * is_colour, sample_count) if sample != series.alpha]
        self.samples = [slice(0, 3)] * is_colour + [slice(sample, sample + 1) for sample in singles]

    def _has_unequal_channels(self) -> bool:
        extents = [measure_extent([self._read_valid(0, slice(sample, sample + 1))]) for sample in range(3)]
        spans = [extent.high - extent.low for extent in extents]
        return max(spans) > MAX_SPAN_RATIO * min(spans)

    def _find_missing(self, values: np.ndarray) -> np.ndarray:
        return find_missing(values, self.series.no_data)

    def _read_valid(self, index: int, samples: slice) -> np.ndarray:
        """With a valid value in place of each missing or masked one, which says nothing of the range."""
        values = self.read_page(index)[..., samples]
        is_valid = ~self._find_missing(values)
        if (known := self.get_known_mask(*values.shape[:2])) is not None:
            is_valid &= known.numpy()[..., None]
        if is_valid.all():
            return values
        return np.where(is_valid, values, np.median(values[is_valid]) if is_valid.any() else np.nan)

    def get_range(self, group: Group) -> tuple[float, float]:
        """Black and white in the file's units. All pages of a group share them."""
        if group not in self.ranges:
            black, white = self._find_range(group)
            self.ranges[group] = (white, black) if self.series.is_inverted else (black, white)
        return self.ranges[group]

    def _find_range(self, group: Group) -> tuple[float, float]:
        if self.dtype in (bool, np.uint8):
            return 0, 1 if self.dtype == bool else 255
        if self.min_fraction is None and self.dtype != np.uint16:
            return -1, 1
        samples = next(samples for samples in self.samples if samples.start == group[1])
        indices = (index for index in range(self.series.count) if self.series.channel(index) == group[0])
        extent = measure_extent(
            page for index in indices if not np.isnan((page := self._read_valid(index, samples)).flat[0])
        )
        if self.is_adaptive and (background := exclude_bright_sources(extent)):
            return add_headroom(background)
        return find_customary_range(extent, self.dtype, self.series.bits, self.min_fraction or 0) or add_headroom(
            extent
        )

    def _get_opaque_value(self) -> float:
        if self.dtype.kind in "bf":
            return 1
        return 2**self.series.bits - 1 if self.series.bits else np.iinfo(self.dtype).max

    def decode_page(self, index: int) -> list[ChannelGroup]:
        """Missing samples are decoded as 0."""
        page, series, parts, alpha = self.read_page(index), self.series, [], None
        if series.alpha is not None:
            alpha = torch.from_numpy(page[..., series.alpha].astype(np.float32)) / self._get_opaque_value()
        for samples in self.samples:
            black, white = self.get_range(group := (series.channel(index), samples.start))
            values = torch.from_numpy(
                np.array(page[..., samples].transpose(2, 0, 1), self._get_exact_dtype(), order="C")
            )
            if series.is_premultiplied and alpha is not None:
                values /= alpha.clamp(min=1e-6)
            half = (white - black) / 2
            missing = torch.from_numpy(self._find_missing(page[..., samples])).permute(2, 0, 1)
            pixels = values.div_(half).sub_(black / half + 1).float().masked_fill_(missing, 0)
            if len(pixels) == 3 and torch.equal(pixels[0], pixels[1]) and torch.equal(pixels[1], pixels[2]):
                pixels, missing = pixels[:1].clone(), missing[:1]  # grey stays grey, however it is stored
            rounding_std = 0 if self.dtype.kind in "bf" else 12**-0.5 / abs(half)
            is_8_bit = self.dtype.itemsize == 1
            parts.append(ChannelGroup(pixels, alpha, rounding_std, group, missing if missing.any() else None, is_8_bit))
        return parts

    def _get_exact_dtype(self) -> np.dtype:
        return np.promote_types(self.dtype, np.float32)

    def encode_page(self, index: int, parts: Sequence[ChannelGroup], results: Sequence[ChannelGroup]) -> np.ndarray:
        """Page `index` with `results` for its `parts`. Unchanged, transparent and missing samples keep their values."""
        old, size, alpha = self.read_page(index), results[0].pixels.shape[1:], results[0].alpha
        page, factor = np.empty((*size, old.shape[2]), self.dtype), size[0] // len(old)
        is_same_size = size == old.shape[:2]
        if alpha is not None:
            alpha = alpha if is_same_size else F.interpolate(alpha[None, None], size, mode="bicubic")[0, 0].clamp(0, 1)
            page[..., self.series.alpha] = self._quantise(alpha.double() * self._get_opaque_value())
        for samples, part, result in zip(self.samples, parts, results, strict=True):
            black, white = self.get_range(part.group)
            planes = np.moveaxis(page[..., samples], 2, 0)
            for plane, pixels in zip(planes, result.pixels.expand(len(planes), -1, -1), strict=True):
                values = torch.from_numpy(pixels.numpy().astype(self._get_exact_dtype()))
                values.add_(2 * black / (white - black) + 1).mul_((white - black) / 2)
                if self.series.is_premultiplied and alpha is not None:
                    values *= alpha
                plane[...] = self._quantise(values)
            if self.dtype.itemsize > 2 and is_same_size and not self.series.is_premultiplied:
                is_unchanged = (result.pixels == part.pixels) & part.get_measured_mask()
                np.copyto(page[..., samples], old[..., samples], where=is_unchanged.permute(1, 2, 0).numpy())
            if result.missing is not None:
                blocks = page.reshape(len(old), factor, old.shape[1], factor, -1)[..., samples]
                is_missing = result.missing.permute(1, 2, 0).numpy()
                np.copyto(blocks, old[:, None, :, None, samples], where=is_missing[:, None, :, None])
        if alpha is not None and is_same_size:
            np.copyto(page, old, where=(alpha == 0).numpy()[..., None])
        return page

    def _quantise(self, values: Tensor) -> np.ndarray:
        if self.dtype.kind == "f":
            return values.numpy().clip(np.finfo(self.dtype).min, np.finfo(self.dtype).max)
        lowest = 0 if self.dtype == bool else np.iinfo(self.dtype).min
        return values.round_().clamp_(lowest, self._get_opaque_value()).numpy()
