"""How y scatters round A(x). Any of them goes with any operator."""

from acdc_exp.likelihoods.base import Likelihood, WhiteGaussian
from acdc_exp.likelihoods.estimated import EstimatedNoise
from acdc_exp.likelihoods.jpeg import JpegNoise
from acdc_exp.likelihoods.quantised import Quantised
from acdc_exp.likelihoods.structured import ColouredGaussian, PoissonGaussian, StructuredGaussian

__all__ = [
    "ColouredGaussian",
    "EstimatedNoise",
    "JpegNoise",
    "Likelihood",
    "PoissonGaussian",
    "Quantised",
    "StructuredGaussian",
    "WhiteGaussian",
]
