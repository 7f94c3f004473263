"""Adaptations of a prior. Each does one thing, and keeps the signature D(x, sigma, condition)."""

from acdc_exp.operators import Operator
from acdc_exp.priors.base import Denoise
from acdc_exp.priors.wrappers.base import ConditionedPrior, PriorAdapter, WrappedPrior
from acdc_exp.priors.wrappers.complex import ComplexPrior
from acdc_exp.priors.wrappers.counting import CountingPrior
from acdc_exp.priors.wrappers.equivariant import EquivariantPrior, cycle_transforms
from acdc_exp.priors.wrappers.multiscale import MultiscalePrior
from acdc_exp.priors.wrappers.volume import VolumePrior

__all__ = ["ConditionedPrior", "CountingPrior", "EquivariantPrior", "WrappedPrior", "cycle_transforms", "wrap_prior"]


def wrap_prior(prior: Denoise, operator: Operator | None = None) -> WrappedPrior:
    """The prior that a solver gets. Wrappers have state, so build them anew for each batch."""
    counter = CountingPrior(PriorAdapter(prior))
    if operator is not None and operator.is_complex:
        return ComplexPrior(counter, operator.is_nearly_real)
    if operator is not None and operator.is_volume:
        return CountingPrior(VolumePrior(PriorAdapter(prior)))  # a pass over all slices counts once, as tiles do
    return MultiscalePrior(counter)
