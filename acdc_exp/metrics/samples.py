"""Scores of posterior samples (N, C, H, W) against one ground truth (C, H, W), all in [-1, 1]."""

import torch
from torch import Tensor

from acdc_exp.core.random import derive_seed


def compute_crps(samples: Tensor, truth: Tensor) -> float:
    """The continuous ranked probability score, averaged over the pixels, for a range of 1.

    It is E|x − truth| − E|x − x′|/2, by the estimator that is unbiased for any N of at least 2 (Ferro 2014).
    """
    count = len(samples)
    coefficients = (2 * torch.arange(count) - count + 1) / (count * (count - 1))
    half_spread = torch.tensordot(coefficients.to(samples), samples.sort(0).values, 1)
    return float((samples - truth).abs().mean() - half_spread.mean()) / 2


def compute_diversity(samples: Tensor) -> float:
    """The RMS over the pixels of the samples' standard deviation, for a range of 1."""
    return float(samples.var(0).mean().sqrt()) / 2


def compute_calibration(samples: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """The nominal and observed coverage of the central intervals between the samples' order statistics.

    A calibrated truth is equally likely at each of the N + 1 ranks. Ties, as in 8-bit images, are broken at random.
    """
    count, generator = len(samples), torch.Generator().manual_seed(derive_seed("ties"))
    tie_breaks = torch.rand(truth.shape, generator=generator) * ((samples == truth).sum(0) + 1)
    ranks = (samples < truth).sum(0) + tie_breaks.long()
    margins = torch.arange((count + 1) // 2, 0, -1)
    observed = [((ranks >= margin) & (ranks <= count - margin)).float().mean() for margin in margins]
    return (count + 1 - 2 * margins) / (count + 1), torch.stack(observed)
