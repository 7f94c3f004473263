"""Blur of a z-stack. A volume is one image (1, Z, H, W), whose channels are its slices."""

import torch
from scipy.fft import next_fast_len
from torch import Tensor

from acdc_exp.core.tensors import Shape, get_reflection_indices, pad_with_zeros
from acdc_exp.operators.base import LinearOperator

AXES = (1, 2, 3)


class VolumeConvolution(LinearOperator):
    """The valid part of a 3-D convolution with `psf` (Z, H, W). x is larger than y, which has the shape `measured`."""

    task = "gaussian_blur"
    is_volume = True
    transfer: Tensor

    def __init__(self, measured: Shape, psf: Tensor) -> None:
        super().__init__()
        depth, height, width = (next_fast_len(n + k - 1, True) for n, k in zip(measured[1:], psf.shape, strict=True))
        self.shape: Shape = (measured[0], depth, height, width)
        self.frame = (..., *(slice(k // 2, k // 2 + n) for n, k in zip(measured[1:], psf.shape, strict=True)))
        centred = pad_with_zeros(psf.float(), depth, height, width).roll(
            [-((k - 1) // 2) for k in psf.shape], (0, 1, 2)
        )
        self.register_buffer("transfer", torch.fft.rfftn(centred))

    def forward(self, x: Tensor) -> Tensor:
        return torch.fft.irfftn(torch.fft.rfftn(x, dim=AXES).mul_(self.transfer), self.shape[1:], AXES)[self.frame]

    def adjoint(self, y: Tensor) -> Tensor:
        x = y.new_zeros(self.shape)
        x[self.frame] = y
        return torch.fft.irfftn(torch.fft.rfftn(x, dim=AXES).mul_(self.transfer.conj()), self.shape[1:], AXES)

    def first_guess(self, y: Tensor) -> Tensor:
        for axis, inside in zip(AXES, self.frame[1:], strict=True):
            y = y.index_select(
                axis, get_reflection_indices(y.shape[axis], inside.start, self.shape[axis] - inside.stop, y.device)
            )
        return y
