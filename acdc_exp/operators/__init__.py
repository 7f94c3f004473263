"""Measurement models A(x), each with its adjoint, x-update and first guess."""

from acdc_exp.operators.base import LinearOperator, Operator, SmoothOperator, SpectralOperator
from acdc_exp.operators.bkse import NonlinearBlur
from acdc_exp.operators.compressed_sensing import QuantizedProjections
from acdc_exp.operators.convolution import Convolution, SaturatedBlur
from acdc_exp.operators.ct import Tomography
from acdc_exp.operators.mri import MRI
from acdc_exp.operators.phase import PhaseRetrieval
from acdc_exp.operators.pointwise import HighDynamicRange, Identity, Inpainting
from acdc_exp.operators.separable import CircularBlur, Downsampling, GaussianBlur

__all__ = [
    "MRI",
    "CircularBlur",
    "Convolution",
    "Downsampling",
    "GaussianBlur",
    "HighDynamicRange",
    "Identity",
    "Inpainting",
    "LinearOperator",
    "NonlinearBlur",
    "Operator",
    "PhaseRetrieval",
    "QuantizedProjections",
    "SaturatedBlur",
    "SmoothOperator",
    "SpectralOperator",
    "Tomography",
]
