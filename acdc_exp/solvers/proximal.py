"""The proximal map of the misfit, for any pairing of an operator and a likelihood."""

from functools import partial

import torch
from torch import Tensor

from acdc_exp.likelihoods import Likelihood, PoissonGaussian, Quantised, StructuredGaussian, WhiteGaussian
from acdc_exp.operators import LinearOperator, Operator
from acdc_exp.operators.base import Prox
from acdc_exp.solvers.poisson import build_poisson_prox

WEIGHTED_STEPS, WEIGHTED_TOLERANCE = 200, 1e-5  # weights make conjugate gradients slower


def build_data_prox(
    operator: Operator, likelihood: Likelihood, y: Tensor, weights: Tensor | None = None
) -> Prox | None:
    """None if nothing better is known than to follow the gradient.

    A nonlinear operator's own `prox` ignores `weights`, and so fits the values that y holds at missing samples.
    """
    if operator.is_volume and isinstance(operator, LinearOperator) and isinstance(likelihood, PoissonGaussian):
        return build_poisson_prox(operator, likelihood, y, weights)
    is_structured = isinstance(likelihood, StructuredGaussian)
    if (
        isinstance(operator, LinearOperator)
        and weights is not None
        and (is_structured or isinstance(likelihood, WhiteGaussian))
    ):
        root, precision = (
            weights.sqrt(),
            likelihood.precision(y) if isinstance(likelihood, StructuredGaussian) else torch.clone,
        )
        return partial(
            operator.solve_weighted_prox, y, lambda r: root * precision(root * r), WEIGHTED_STEPS, WEIGHTED_TOLERANCE
        )
    if isinstance(likelihood, WhiteGaussian):
        return operator.build_prox(y)
    if isinstance(likelihood, Quantised) and isinstance(operator, LinearOperator) and operator.has_orthogonal_rows:
        gain = operator.curvature
        return lambda v, weight, start: v + operator.adjoint(likelihood.pull(operator(v), y, weight / gain)) / gain
    if isinstance(likelihood, StructuredGaussian) and isinstance(operator, LinearOperator):
        return partial(operator.solve_weighted_prox, y, likelihood.precision(y), WEIGHTED_STEPS, WEIGHTED_TOLERANCE)
    return None
