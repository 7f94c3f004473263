"""Image quality metrics, for images of shape (B, C, H, W) in [-1, 1]."""

from acdc_exp.core.tensors import psnr
from acdc_exp.metrics.pairwise import LpipsToReference, lpips, luma, ssim
from acdc_exp.metrics.scorer import Scorer

__all__ = ["LpipsToReference", "Scorer", "lpips", "luma", "psnr", "ssim"]
