"""Training data: a dataset's images, or samples of a mixture distribution."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from statistics import median_high

import torch
from torch import Tensor

from acdc_exp.core.errors import UserError
from acdc_exp.data.datasets import Source
from acdc_exp.priors.mixture import Mixture
from acdc_exp.training.patches import Augmentation, PatchSampler

VALIDATION_CROP_SIZE = 192
VALIDATION_SAMPLE_COUNT = 10_000
PROBED_IMAGE_COUNT = 16  # read to find the dataset's number of channels and median size
Sampler = Callable[[int], Tensor]  # batch size -> crops (B, C, H, W) in [-1, 1]


class ImageDataset:
    """`sources`, resized to `size` if given, of which at most `max_validation_count` and a tenth are held out.

    `validation_images` are their central crops (C, H, W) of `validation_size`. `on_error` gets each unreadable file.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        size: int | None,
        max_validation_count: int,
        validation_size: int,
        on_error: Callable[[UserError], None],
    ) -> None:
        self.all_sources, self.size, self.on_error = sources, size, on_error
        count = min(max_validation_count, max(len(sources) // 10, 1))
        held_out = [sources[(index + 1) * len(sources) // count - 1] for index in range(count)]
        self.sources = [source for source in sources if source not in held_out]
        self.validation_images = [_crop_centre(image, validation_size) for image in self._read(held_out, on_error)]
        if not self.sources or not self.validation_images:
            raise UserError("training needs readable images both to train on and to hold out; add some to dataset.path")
        probed = self.sources[:: -(-len(self.sources) // PROBED_IMAGE_COUNT)]
        shapes = [image.shape for image in self._read(probed, lambda error: None)]  # the sampler reports errors
        self.channels = max((shape[0] for shape in shapes), default=3)
        self.median_size = median_high([min(shape[1:]) for shape in shapes] or [1])

    def _read(self, sources: Iterable[Source], on_error: Callable[[UserError], None]) -> Iterator[Tensor]:
        for source in sources:
            try:
                yield source.read(self.size).pixels
            except UserError as error:
                on_error(error)

    def compute_digest(self) -> str | None:
        """A hash of the images' content, in order."""
        digest = hashlib.sha256()
        for source in self.all_sources:
            with suppress(UserError):
                digest.update(source.digest().encode())
        return digest.hexdigest()

    def build_sampler(self, crop: int, channels: int, augment: Augmentation, seed: int, refresh_rate: float) -> Sampler:
        return PatchSampler(self.sources, self.size, crop, channels, augment, seed, self.on_error, refresh_rate).batch


def _crop_centre(image: Tensor, size: int) -> Tensor:
    top, left = (max(length - size, 0) // 2 for length in image.shape[1:])
    return image[:, top : top + size, left : left + size].clone()


class MixtureDataset:
    channels = median_size = 1

    def __init__(self, mixture: Mixture) -> None:
        self.mixture = mixture
        self.validation_images = [mixture.sample(VALIDATION_SAMPLE_COUNT, torch.Generator().manual_seed(0))[0]]

    def compute_digest(self) -> str | None:
        return None  # the settings define the distribution

    def build_sampler(self, crop: int, channels: int, augment: Augmentation, seed: int, refresh_rate: float) -> Sampler:
        return partial(self.mixture.sample, generator=torch.Generator().manual_seed(seed))
