"""Applying the selected metrics to batches of images."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from acdc_exp.core.errors import UserError
from acdc_exp.metrics.catalog import load_metric
from acdc_exp.metrics.distribution import FEATURE_LOADERS
from acdc_exp.metrics.pairwise import load_lpips_network
from acdc_exp.solvers.base import Problem

MAX_LPIPS_PIXELS = 2048 * 2048
CHUNK_PIXELS = 256 * 256
LPIPS_NAMES = ("lpips", "lpips_vgg")


class Scorer:
    """The metrics `names` on `device`, without a border of `crop` pixels.

    Their networks are loaded here, so that a failed download is reported before any work.
    """

    def __init__(self, names: Sequence[str], device: torch.device, crop: int = 0) -> None:
        self.metrics, self.device, self.crop = {name: load_metric(name) for name in names}, device, crop
        self.names = [name for name, metric in self.metrics.items() if not metric.network]  # of per-image metrics
        networks = [metric.network for metric in self.metrics.values() if metric.network]
        self.extractors = {network: FEATURE_LOADERS[network](device) for network in networks}
        for name in self.metrics.keys() & LPIPS_NAMES:
            load_lpips_network(name == "lpips", device)

    def check_size(self, name: str, height: int, width: int) -> None:
        if min(height, width) <= 2 * self.crop:
            raise UserError(f"crop={self.crop} leaves nothing of {name}, which is {width}×{height}; lower it")
        if height * width > MAX_LPIPS_PIXELS and self.metrics.keys() & LPIPS_NAMES:
            raise UserError(
                f"{name} is {width}×{height}, over LPIPS's limit of {MAX_LPIPS_PIXELS:,} pixels; "
                "set dataset.size or metrics=[psnr,ssim]"
            )

    def _crop_and_clip(self, images: Tensor) -> Tensor:
        interior = slice(self.crop, -self.crop or None)
        return images[..., interior, interior].to(self.device).clamp(-1, 1)

    def _apply_metric(self, name: str, images: Tensor, truths: Tensor) -> Tensor:
        metric = self.metrics[name]
        if metric.function is None or min(images.shape[2:]) < metric.min_size:
            return images.new_full((len(images),), math.nan)
        values = torch.as_tensor(metric.function(images.clone(), truths.clone()), device=self.device)
        if values.numel() != len(images):
            raise UserError(f"metrics={name} returned shape {tuple(values.shape)}; return one value for each image")
        return values.flatten()

    @torch.no_grad()
    def __call__(self, images: Tensor, truths: Tensor) -> list[dict[str, float]]:
        """Each image's scores, for (B, C, H, W) batches in [-1, 1].

        A score is NaN if the image is too small for the metric or is not finite, and for `residual`, which needs y.
        """
        images, truths = self._crop_and_clip(images), self._crop_and_clip(truths)
        chunk_size = max(1, CHUNK_PIXELS // (images.shape[2] * images.shape[3]))
        is_finite = images.flatten(1).isfinite().all(1)
        pairs = list(zip(images.nan_to_num().split(chunk_size), truths.split(chunk_size), strict=True))
        columns = {
            name: torch.cat([self._apply_metric(name, *pair) for pair in pairs]).where(is_finite, math.nan).tolist()
            for name in self.names
        }
        return [{name: column[index] for name, column in columns.items()} for index in range(len(images))]

    @torch.no_grad()
    def extract_features(self, network: str, image: Tensor) -> np.ndarray:
        """The feature vector (D,) of one grey or RGB image (C, H, W) in [-1, 1]."""
        batch = (self._crop_and_clip(image[None]).expand(-1, 3, -1, -1) + 1) / 2
        return self.extractors[network](batch)[0].cpu().numpy()


def compute_residual(problem: Problem, x: Tensor) -> list[float]:
    """For each image of x, of shape `problem.shape`, the RMS of y − A(x) over the measured samples, in y's units."""
    squares = (problem.operator(x.to(problem.y.device)) - problem.y).square()
    if problem.operator.known is not None:
        squares = squares.where(problem.operator.known.bool(), math.nan)
    return squares.flatten(1).nanmean(1).sqrt().tolist()
