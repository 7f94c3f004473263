"""Filling what was not measured with the smooth continuation of what was."""

import torch.nn.functional as F
from torch import Tensor

from acdc_exp.core.tensors import divide_safely


def fill_push_pull(values: Tensor, confidence: Tensor) -> Tensor:
    """Push-pull: where confidence is below 1, take the rest from the same image at half the size."""
    if max(values.shape[2:]) == 1:
        return confidence * values
    half = -(-values.shape[2] // 2), -(-values.shape[3] // 2)
    pooled, weighted = (F.adaptive_avg_pool2d(x, half) for x in (confidence, confidence * values))
    coarse = fill_push_pull(divide_safely(weighted, pooled), (4 * pooled).clamp(max=1))
    return F.interpolate(coarse, values.shape[2:], mode="bilinear").lerp(values, confidence)
