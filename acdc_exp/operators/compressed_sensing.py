"""Compressed sensing with coarsely quantised measurements."""

import math

import numpy as np
import scipy.fft
import torch
from torch import Tensor

from acdc_exp.core.constraints import PositiveInt
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.tensors import Shape
from acdc_exp.likelihoods import Quantised
from acdc_exp.operators.base import LinearOperator


class QuantizedProjections(LinearOperator):
    """One in `compression` of the DCT coefficients of x under random signs, scaled to keep x's energy."""

    task = "compression_quantization"
    measurement_is_image = False
    has_orthogonal_rows = True
    signs: Tensor
    kept: Tensor
    row_transform: Tensor
    column_transform: Tensor

    def __init__(
        self, shape: Shape, noise: BatchGenerator, noise_std: float, compression: PositiveInt, bits: PositiveInt
    ) -> None:
        super().__init__()
        self.shape, self.size, self.curvature = shape, shape[1:], float(compression)
        self.likelihood = Quantised(noise_std, bits)
        entries = math.prod(self.size)
        signs = np.stack([rng.choice([-1, 1], self.size) for rng in noise.rngs])
        kept = np.stack([rng.permutation(entries)[: max(entries // compression, 1)] for rng in noise.rngs])
        self.register_buffer("signs", torch.from_numpy(signs).float() * math.sqrt(compression))
        self.register_buffer("kept", torch.from_numpy(kept))
        for name, length in (("row_transform", shape[2]), ("column_transform", shape[3])):
            self.register_buffer(name, torch.from_numpy(scipy.fft.dct(np.eye(length), axis=0, norm="ortho")).float())

    def forward(self, x: Tensor) -> Tensor:
        coefficients = self.row_transform @ (self.signs * x) @ self.column_transform.T
        return coefficients.flatten(1).gather(1, self.kept)[:, None, None]

    def adjoint(self, y: Tensor) -> Tensor:
        coefficients = y.new_zeros(len(y), math.prod(self.size)).scatter(1, self.kept, y.flatten(1))
        return self.signs * (self.row_transform.T @ coefficients.unflatten(1, self.size) @ self.column_transform)

    def export_parameters(self, index: int) -> dict[str, Tensor]:
        return {"signs": self.signs[index], "kept": self.kept[index]}

    def first_guess(self, y: Tensor) -> Tensor:
        return self.adjoint(y) / self.curvature

    def preview_measurement(self, y: Tensor) -> Tensor:
        return self.first_guess(y)
