"""Images and noise by frequency, in brightness and in colour."""

from functools import cache

import numpy as np
import scipy.fft
import torch
from torch import Tensor

BLOCK = 16
BAND_EDGES = (0.02, 0.07, 0.125, 0.2, 0.31, 0.44, 1.0)  # cycles a pixel
BANDS = (0.045, 0.1, 0.16, 0.26, 0.375, 0.5)  # their centres
LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])  # orthonormal


def convert_opponent(x: Tensor, inverse: bool = False) -> Tensor:
    """Colour images (…, 3, H, W) as brightness and two differences. White noise stays white."""
    if x.shape[-3] != 3:
        return x
    matrix = torch.tensor(OPPONENT.T if inverse else OPPONENT, dtype=x.dtype).to(x.device, non_blocking=True)
    return torch.einsum("oc,...chw->...ohw", matrix, x)


def apply_fft_filter(images: Tensor, gain: Tensor) -> Tensor:
    """With each frequency of their rfft2 multiplied by its gain."""
    return torch.fft.irfft2(torch.fft.rfft2(images) * gain, s=images.shape[-2:])


def get_radial_frequencies(height: int, width: int, device: torch.device | None = None) -> Tensor:
    """Of each entry of an rfft2."""
    return torch.hypot(torch.fft.fftfreq(height, device=device)[:, None], torch.fft.rfftfreq(width, device=device))


@cache
def get_block_basis() -> tuple[Tensor, Tensor]:
    """The DCT along one side, and which band each coefficient belongs to."""
    cosines = scipy.fft.dct(np.eye(BLOCK), axis=0, norm="ortho")
    frequencies = np.hypot(*np.indices((BLOCK, BLOCK))).ravel() / (2 * BLOCK)
    members = np.digitize(frequencies, BAND_EDGES)[:, None] == 1 + np.arange(len(BANDS))
    return torch.from_numpy(cosines.T).float(), torch.from_numpy(members).float()


def unfold_blocks(x: Tensor, stride: int = BLOCK) -> Tensor:
    """(…, H, W) as (…, rows, columns, BLOCK, BLOCK), without a copy."""
    return x.unfold(-2, BLOCK, stride).unfold(-2, BLOCK, stride)


def compute_band_powers(blocks: Tensor) -> Tensor:
    """(…, BLOCK, BLOCK) to (…, bands). White noise has its variance in each."""
    basis, members = (part.to(blocks.device) for part in get_block_basis())
    return ((blocks @ basis).mT.contiguous() @ basis).square_().flatten(-2) @ (members / members.sum(0))


def pool_luma_chroma(powers: Tensor) -> Tensor:
    """Powers (B, 1 or 3 opponent channels, …) as (B, 2, …): of brightness, and of colour."""
    return torch.stack([powers[:, 0], powers[:, 1:].sum(1) / 2], 1)
