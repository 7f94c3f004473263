"""Compressed sensing with coarsely quantised measurements."""

from dataclasses import dataclass

from acdc_exp.core.constraints import PositiveInt
from acdc_exp.core.errors import UserError
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import Shape
from acdc_exp.data.image_format import ChannelGroup
from acdc_exp.engine.measurement import Measurement
from acdc_exp.likelihoods import Likelihood
from acdc_exp.operators import (
    Operator,
    QuantizedProjections,
)
from acdc_exp.tasks.base import Task


@dataclass(frozen=True, kw_only=True)
class QuantisedSensing(Task):
    compression: PositiveInt
    bits: PositiveInt

    def operator(self, shape: Shape, noise: BatchGenerator, noise_std: float) -> Operator:
        return QuantizedProjections(shape, noise, noise_std, self.compression, self.bits)

    def build_measurement(self, part: ChannelGroup, likelihood: Likelihood) -> Measurement:
        raise UserError("task=compression_quantization draws its own projections, so it works in mode=eval only")
