"""Plug-and-play denoisers. Each is built for one solve, from a prior, a noise source and the schedule."""

from acdc_exp.denoisers.acdc import AcDc, Corrections, MakeDenoiser, tweedie
from acdc_exp.denoisers.mmse import Mmse

__all__ = ["AcDc", "Corrections", "MakeDenoiser", "Mmse", "tweedie"]
