"""Denoising under flips and rotations. The network's errors differ between them, and partly cancel."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle

from torch import Tensor

from acdc_exp.core.symmetries import apply_transform, invert_transform
from acdc_exp.core.tensors import BatchScalar
from acdc_exp.priors.condition import WHITE_NOISE, Condition
from acdc_exp.priors.wrappers.base import WrappedPrior


class EquivariantPrior(WrappedPrior):
    """Apply the next of `transforms`, which are indices in the dihedral group, at each call."""

    def __init__(self, inner: WrappedPrior, transforms: Sequence[int]) -> None:
        super().__init__(inner)
        self.transforms = cycle(transforms)

    def __call__(self, x: Tensor, sigma: BatchScalar, condition: Condition = WHITE_NOISE) -> Tensor:
        transform = next(self.transforms)
        if condition.noise_gain is not None:
            condition = replace(condition, noise_gain=apply_transform(transform, condition.noise_gain))
        return invert_transform(transform, self.inner(apply_transform(transform, x), sigma, condition))


def cycle_transforms(prior: WrappedPrior) -> WrappedPrior:
    """Go through the prior's symmetry group, one transform for each call. A plain function may know one orientation."""
    return EquivariantPrior(prior, prior.spec.symmetry_group) if prior.spec.is_symmetry_known else prior
