"""Random training crops, from a pool of fixed size that is refreshed as it is used."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from acdc_exp.core.constraints import Fraction, Positive
from acdc_exp.core.errors import UserError
from acdc_exp.data.datasets import Source
from acdc_exp.data.images import resize
from acdc_exp.data.jpeg import compress_jpeg
from acdc_exp.training.augmentation import apply_isp_augmentation
from acdc_exp.training.synthetic_images import draw_synthetic_image

MAX_POOL_PIXELS = 256 * 256 * 256
MAX_POOL_TILES = 4096
TILE_SIZE = 256  # of the tiles that the pool keeps of an image
MAX_TILES_PER_IMAGE = 32
REFRESH_RATE = 2  # pixels read for each pixel trained on
WORKER_REFRESH_RATE = 0.3  # with several workers' pools, where decoding would stall a GPU


@dataclass(frozen=True)
class Augmentation:
    """The keys of `train.augment`. From `shuffle_colours` on, all but `most_scale` and `tone` are probabilities."""

    flip: bool  # horizontally
    rotate: bool  # by multiples of 90°
    least_scale: Fraction  # half of the tiles are resized by a factor between this and `most_scale`
    shuffle_colours: Fraction
    jpeg: Fraction = 0.0  # mild compression of the ground truth, as many datasets have
    drawings: Fraction = 0.0  # a synthetic image instead of a photograph
    most_scale: Positive = 1.0
    tone: Fraction = 0.0  # the maximum weight of a random tint
    looks: Fraction = 0.0  # each of film grain, sharpening and chroma blur
    negatives: Fraction = 0.0  # inversion, against memorising a small dataset


def convert_channels(pixels: Tensor, channels: int) -> Tensor:
    return pixels.mean(0, keepdim=True) if channels < len(pixels) else pixels.expand(channels, -1, -1)


class PatchSampler:
    """Augmented `crop`×`crop` patches with `channels` channels, of `sources` resized to `size` if that is given."""

    def __init__(
        self,
        sources: Sequence[Source],
        size: int | None,
        crop: int,
        channels: int,
        augmentation: Augmentation,
        seed: int,
        on_error: Callable[[UserError], None],
        refresh_rate: float = REFRESH_RATE,
    ) -> None:
        self.sources, self.size, self.crop, self.channels = list(sources), size, crop, channels
        self.augmentation, self.on_error, self.refresh_rate = augmentation, on_error, refresh_rate
        self.rng = np.random.default_rng(seed)
        self.pool: list[Tensor] = []
        self._pool_pixels = 0
        self._cache: dict[str, Tensor] = {}
        self._cache_pixels_left = MAX_POOL_PIXELS // 4
        self._queue: list[Source] = []
        self._pixels_to_read = 32.0 * max(TILE_SIZE, crop) ** 2  # so that the first batches are varied too

    def _crop_randomly(self, pixels: Tensor, size: int) -> Tensor:
        top, left = (self.rng.integers(max(length - size, 0) + 1) for length in pixels.shape[1:])
        return pixels[:, top : top + size, left : left + size]

    def _read_cached(self, source: Source) -> Tensor:
        """The first images stay decoded, since a small dataset is read many times."""
        if (pixels := self._cache.get(source.name)) is None:
            pixels = source.read(self.size).pixels
            self._cache_pixels_left -= pixels[0].numel()
            if self._cache_pixels_left >= 0:
                self._cache[source.name] = pixels.clone()
        return pixels

    def _read_next_image(self) -> Tensor:
        """The images in shuffled epochs. An unreadable one is reported once and skipped."""
        while self.sources:
            self._queue = self._queue or [self.sources[i] for i in self.rng.permutation(len(self.sources))]
            source = self._queue.pop()
            try:
                return self._read_cached(source)
            except UserError as error:
                self.sources.remove(source)
                self.on_error(error)
        raise UserError("none of the training images can be read; check dataset.path")

    def _refresh_pool(self) -> None:
        augmentation, rng, size = self.augmentation, self.rng, max(TILE_SIZE, self.crop)
        is_synthetic = rng.uniform() < augmentation.drawings
        image = draw_synthetic_image(3 * size // 2, rng) if is_synthetic else self._read_next_image()
        image = convert_channels(image, self.channels)
        count = min(-(-image[0].numel() // (2 * size**2)), MAX_TILES_PER_IMAGE)
        for _ in range(count):
            log_scale_range = np.log([max(augmentation.least_scale, 0.05), augmentation.most_scale])
            scale = 1.0 if rng.uniform() < 0.5 else float(np.exp(rng.uniform(*sorted(log_scale_range))))
            tile = self._crop_randomly(image, round(size / scale))
            scale = max(scale, self.crop / min(tile.shape[1:]))
            height, width = (min(max(round(scale * length), self.crop), size) for length in tile.shape[1:])
            if scale != 1:
                tile = resize(tile[:, : round(size / scale), : round(size / scale)], height, width)
            if augmentation.looks:
                tile = apply_isp_augmentation(tile, augmentation.looks, rng)
            if rng.uniform() < augmentation.jpeg:
                tile = compress_jpeg(tile, int(rng.integers(75, 98)), int(rng.choice([0, 2, 2, 2])))
            self.pool.append(tile.clone())
            self._pool_pixels += tile[0].numel()
        while self._pool_pixels > max(MAX_POOL_PIXELS, 2 * size**2) or len(self.pool) > MAX_POOL_TILES:
            self._pool_pixels -= self.pool.pop(0)[0].numel()
        self._pixels_to_read -= min(image[0].numel(), 2 * count * size**2)

    def _augment_patch(self, patch: Tensor) -> Tensor:
        augmentation, rng = self.augmentation, self.rng
        if augmentation.flip and rng.uniform() < 0.5:
            patch = patch.flip(2)
        if augmentation.rotate:
            patch = patch.rot90(int(rng.integers(4)), (1, 2))
        if rng.uniform() < augmentation.shuffle_colours:
            patch = patch[rng.permutation(self.channels).tolist()]
        if augmentation.negatives and rng.uniform() < augmentation.negatives:
            patch = -patch
        if augmentation.tone and rng.uniform() < 0.5:
            tint = (rng.uniform(-1, 1) + 0.2 * rng.standard_normal((self.channels, 1, 1))).clip(-1, 1)
            patch = patch.lerp(torch.from_numpy(tint).float(), augmentation.tone * rng.uniform())
        return patch

    def batch(self, count: int) -> Tensor:
        """(count, channels, crop, crop) in [-1, 1]."""
        self._pixels_to_read += self.refresh_rate * count * self.crop**2
        while self._pixels_to_read > 0:
            self._refresh_pool()
        indices = self.rng.integers(len(self.pool), size=count)
        return torch.stack([self._augment_patch(self._crop_randomly(self.pool[index], self.crop)) for index in indices])
