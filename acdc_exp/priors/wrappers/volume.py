"""A 2-D prior for volumes."""

from dataclasses import replace
from itertools import cycle

import torch
from torch import Tensor

from acdc_exp.core.tensors import BatchScalar
from acdc_exp.priors.condition import WHITE_NOISE, Condition
from acdc_exp.priors.wrappers.base import WrappedPrior

PIXELS_PER_BATCH = 400_000


class VolumePrior(WrappedPrior):
    """Denoise one volume (1, Z, H, W) slice by slice, along the next of its three axes at each call."""

    def __init__(self, inner: WrappedPrior) -> None:
        super().__init__(inner)
        self.axes = cycle(range(3))

    def __call__(self, x: Tensor, sigma: BatchScalar, condition: Condition = WHITE_NOISE) -> Tensor:
        axis, output = next(self.axes), torch.empty_like(x)
        slices, outputs = x[0].movedim(axis, 0)[:, None], output[0].movedim(axis, 0)[:, None]
        batch_size, features = max(PIXELS_PER_BATCH // slices[0].numel(), 1), condition.solver_features
        for batch, batch_output in zip(slices.split(batch_size), outputs.split(batch_size), strict=True):
            if features is not None:
                condition = replace(condition, solver_features=features.expand(len(batch), -1))
            batch_output[:] = self.inner(batch.contiguous(), float(sigma), condition)
        return output
