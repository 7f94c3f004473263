"""Computed tomography: the scan geometry, its system matrix, the projector and filtered back-projection."""

from acdc_exp.operators.ct.fbp import apply_ramp_filter
from acdc_exp.operators.ct.geometry import CTGeometry
from acdc_exp.operators.ct.projector import CTProjector, Tomography

__all__ = ["CTGeometry", "CTProjector", "Tomography", "apply_ramp_filter"]
