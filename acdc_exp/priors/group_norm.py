"""Group normalisation that stays channels-last on a GPU, where PyTorch's spent 40% of a call changing layouts."""

import torch
from torch import Tensor, nn

MIN_ELEMENTS = 1 << 20  # it launches more kernels than PyTorch's, so small inputs keep that


def group_norm(x: Tensor, norm: nn.GroupNorm) -> Tensor:
    """Sums over each channel's pixels, in fp32, and then one scale and shift for each channel."""
    by_group, count = (len(x), norm.num_groups, -1), x[0].numel() // norm.num_groups
    sums = x.sum((2, 3), dtype=torch.float32)
    squares = torch.linalg.vector_norm(x, dim=(2, 3), dtype=torch.float32).square()
    mean, power = (part.view(by_group).sum(2, keepdim=True) / count for part in (sums, squares))
    scale = ((power - mean**2).clamp(min=0) + norm.eps).rsqrt() * norm.weight.view(by_group[1:])
    shift = norm.bias.view(by_group[1:]) - mean * scale
    scale, shift = (part.view(len(x), -1, 1, 1).to(x.dtype) for part in (scale, shift))
    return torch.addcmul(shift, x, scale)


class ChannelsLastGroupNorm(nn.GroupNorm):
    def forward(self, input: Tensor) -> Tensor:
        is_faster = input.is_cuda and input.ndim == 4 and input.numel() >= MIN_ELEMENTS and not input.requires_grad
        return group_norm(input, self) if is_faster else super().forward(input)


def keep_channels_last(network: nn.Module) -> None:
    for module in network.modules():
        if type(module) is nn.GroupNorm and module.affine:
            module.__class__ = ChannelsLastGroupNorm
