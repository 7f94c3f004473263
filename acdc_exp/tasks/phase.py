"""Fourier phase retrieval."""

from dataclasses import dataclass

import torch

from acdc_exp import operators
from acdc_exp.core.errors import UserError
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import Shape, psnr
from acdc_exp.operators import (
    Operator,
)
from acdc_exp.tasks.base import Outcome, Task

SUCCESS_PSNR = 25


@dataclass(frozen=True, kw_only=True)
class PhaseRetrieval(Task):
    def operator(self, shape: Shape, noise: BatchGenerator, noise_std: float) -> Operator:
        return self.build_dry_run_operator(shape)

    def real_operator(self, shape: Shape, noise_std: float) -> Operator:
        """Undo the padding by a quarter of each side."""
        height, width = (next((n for n in range(padded + 1) if n + 2 * (n // 4) == padded), 0) for padded in shape[2:])
        if not (height and width):
            raise UserError(f"{shape[3]}×{shape[2]} is not the size of an image padded by a quarter of each side")
        return self.build_dry_run_operator((*shape[:2], height, width))

    def compute_task_scores(self, outcome: Outcome) -> dict[str, float]:
        """y cannot tell an image from its half turn."""
        both = torch.stack([outcome.image, outcome.image.flip(1, 2)])
        strict, turned = psnr(both, outcome.truth[None]).tolist()
        return {"psnr_turned": max(strict, turned), "success": float(strict > SUCCESS_PSNR)}

    def build_dry_run_operator(self, shape: Shape) -> Operator:
        return operators.PhaseRetrieval(shape)
