"""Distances between two sets of images, in the feature space of a pretrained network."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from acdc_exp.core.errors import UserError, get_first_line
from acdc_exp.core.weights import download

DINO_REPOSITORY = "facebook/dinov2-small"
DINO_SIZE = 224
IMAGENET_MEAN, IMAGENET_STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
KERNEL_BLOCK_ROWS = 1024
FeatureExtractor = Callable[[Tensor], Tensor]  # (B, 3, H, W) in [0, 1] to (B, D)


def compute_frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    """‖μ₁ − μ₂‖² + tr(Σ₁ + Σ₂ − 2(Σ₁Σ₂)^½) of features of shapes (N, D) and (M, D), with N, M ≥ 2.

    With Σ = RᵀR, the last trace is the nuclear norm of R₁R₂ᵀ. Unlike a matrix square root, that is stable for N < D.
    """
    factors: list[Any] = [np.linalg.qr((x - x.mean(0)) / np.sqrt(len(x) - 1), mode="r") for x in (first, second)]
    traces = sum(np.square(factor).sum() for factor in factors) - 2 * np.linalg.norm(factors[0] @ factors[1].T, "nuc")
    return max(float(np.square(first.mean(0) - second.mean(0)).sum() + traces), 0.0)


def compute_kernel_distance(first: np.ndarray, second: np.ndarray) -> float:
    """The unbiased MMD² of features of shapes (N, D) and (M, D), with N, M ≥ 2, under KID's kernel (x·y/D + 1)³."""

    def sum_kernel(x: np.ndarray, y: np.ndarray) -> float:
        blocks = np.split(x, range(KERNEL_BLOCK_ROWS, len(x), KERNEL_BLOCK_ROWS))
        return sum(((block @ y.T / x.shape[1] + 1) ** 3).sum() for block in blocks)

    def average_off_diagonal(x: np.ndarray) -> float:
        return (sum_kernel(x, x) - ((np.square(x).mean(1) + 1) ** 3).sum()) / (len(x) * (len(x) - 1))

    cross_mean = sum_kernel(first, second) / (len(first) * len(second))
    return float(average_off_diagonal(first) + average_off_diagonal(second) - 2 * cross_mean)


@cache
def load_inception(device: torch.device) -> FeatureExtractor:
    """The 2,048 pooled features of FID's Inception-v3, after bilinear resizing to 299×299."""
    from piq.feature_extractors.fid_inception import FID_WEIGHTS_URL, InceptionV3

    try:  # piq unpickles the cached file without restriction, so first verify that it holds only tensors
        torch.hub.load_state_dict_from_url(FID_WEIGHTS_URL, check_hash=True, weights_only=True)
    except Exception as error:  # from the network, the hash check or the unpickler
        raise UserError(
            f"cannot load the Inception weights ({get_first_line(error)}); "
            f"save {FID_WEIGHTS_URL} in {torch.hub.get_dir()}/checkpoints, or use fd_dino in metrics="
        ) from error
    with warnings.catch_warnings(action="ignore"):  # piq passes deprecated arguments to torchvision
        network = InceptionV3().to(device).eval()
    return lambda images: network(images)[0].flatten(1)


@cache
def load_dino(device: torch.device) -> FeatureExtractor:
    """The 384 features of the class token of DINOv2 ViT-S/14, after bicubic resizing to 224×224."""
    from torchvision.transforms.functional import normalize

    try:
        from transformers import Dinov2Config, Dinov2Model
    except ImportError as error:
        raise UserError("metrics=fd_dino needs the extra: pip install 'acdc_exp[transformers]'") from error
    hint = "remove fd_dino from metrics="
    config, weights = (download(DINO_REPOSITORY, name, hint) for name in ("config.json", "model.safetensors"))
    network = Dinov2Model.from_pretrained(weights.parent, config=Dinov2Config.from_json_file(config)).to(device)

    def extract_features(images: Tensor) -> Tensor:
        images = F.interpolate(images, (DINO_SIZE, DINO_SIZE), mode="bicubic", antialias=True).clamp(0, 1)
        return network(normalize(images, IMAGENET_MEAN, IMAGENET_STD)).pooler_output

    return extract_features


FEATURE_LOADERS = {"inception": load_inception, "dino": load_dino}
