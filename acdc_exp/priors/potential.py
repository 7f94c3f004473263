"""Denoisers that are the gradient of a potential, ψ = ∇g, as every MMSE denoiser is."""

from collections.abc import Sequence
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acdc_exp.core.constraints import Positive, PositiveInt
from acdc_exp.core.errors import UserError
from acdc_exp.core.tensors import apply_high_pass, sum_per_image
from acdc_exp.priors.base import Prior
from acdc_exp.priors.spec import PriorSpec


class PotentialNet(nn.Module):
    """h₁ = ρ(W₁x), h_k = ρ(W_k h_{k−1} + S_k I_k(x) + b_k), and g is linear in the last h.

    The layout is that of Fang, Buchanan and Sulam's learned proximal networks. I_k resizes x to h_{k−1}.
    """

    def __init__(self, channels: int, layers: Sequence[Sequence[int]], beta: float, affine: bool) -> None:
        """`layers` are (width, kernel, stride, padding)."""
        super().__init__()
        self.beta = beta

        def build_conv(inputs: int, layer: Sequence[int], bias: bool = False) -> nn.Conv2d:
            return nn.Conv2d(inputs, layer[0], layer[1], layer[2], layer[3], bias=bias)

        self.first = build_conv(channels, layers[0])
        self.hidden = nn.ModuleList(build_conv(layers[k - 1][0], layers[k], True) for k in range(1, len(layers)))
        self.skips = nn.ModuleList(build_conv(channels, layer) for layer in layers[1:])
        self.last = nn.Conv2d(layers[-1][0], 1, 1, bias=False)
        self.linear = nn.Conv2d(channels, 1, 1) if affine else None

    def chain_weights(self) -> list[Tensor]:
        """Those that must not be negative if g is to be convex."""
        return [layer.get_parameter("weight") for layer in (*self.hidden, self.last)]

    def forward(self, x: Tensor) -> Tensor:
        # Above the threshold softplus is cut over to the identity; the default one leaves a step of 2e-9.
        h = F.softplus(self.first(x), self.beta, 40)
        for hidden, skip in zip(self.hidden, self.skips, strict=True):
            resized = x if x.shape[2:] == h.shape[2:] else F.interpolate(x, h.shape[2:], mode="bilinear")
            h = F.softplus(hidden(h) + skip(resized), self.beta, 40)
        g = sum_per_image(self.last(h))
        return g if self.linear is None else g + sum_per_image(self.linear(x))


class PotentialPrior(Prior):
    """A learned MMSE denoiser for one noise level."""

    network: PotentialNet

    def __init__(
        self,
        channels: int,
        sigma: Positive,
        widths: Sequence[PositiveInt],
        kernels: Sequence[PositiveInt],
        strides: Sequence[PositiveInt],
        dense: PositiveInt | None,
        side: PositiveInt | None,
        affine: bool,
        beta: Positive,
        convex: bool,
        log_init: float | None,
        unit_range: bool,
        residual: bool,
    ) -> None:
        super().__init__()
        self.architecture = {"kind": "potential", "channels": channels, "sigma": sigma, "widths": list(widths)}
        self.architecture |= {"kernels": list(kernels), "strides": list(strides), "dense": dense, "side": side}
        self.architecture |= {"affine": affine, "beta": beta, "convex": convex, "log_init": log_init}
        self.architecture |= {"unit_range": unit_range, "residual": residual}
        self.convex, self.unit_range, self.residual = convex, unit_range, residual
        tile = (side, side) if dense is not None and side is not None else None
        self.spec = PriorSpec(channels=channels, fixed_sigma=sigma, tile=tile)
        if residual and convex:
            raise ValueError("a residual potential cannot be made convex")
        layers = [(*layer, layer[1] // 2) for layer in zip(widths, kernels, strides, strict=True)]
        if dense is not None:
            if side is None:
                raise ValueError("a dense layer needs the images' side")
            for _, kernel, stride, padding in layers:
                side = (side + 2 * padding - kernel) // stride + 1
            layers.append((dense, side, 1, 0))  # a convolution as large as its input
        self.network = PotentialNet(2 * channels if residual else channels, layers, beta, affine)
        for weight in self.network.chain_weights() if log_init is not None else ():
            weight.data.normal_(log_init or 0, 0.1).exp_()
        self.constrain()

    def constrain(self) -> None:
        for weight in self.network.chain_weights() if self.convex else ():
            weight.data.clamp_(min=0)

    def move_to_device(self, device: torch.device, dtype: torch.dtype) -> Self:
        """Always in float64: the certificates are small differences of large potentials."""
        return super().move_to_device(device, torch.float64)

    def _compute_potential(self, z: Tensor) -> Tensor:
        if self.residual:  # g = ½‖z‖² − σ²f_Z: the network learns f_Z, and need not learn the identity
            sigma = self.architecture["sigma"]
            return sum_per_image(z * z) / 2 - sigma**2 * self.network(torch.cat([z, apply_high_pass(z) / sigma], 1))
        if self.unit_range:  # the network sees [0, 1]; this is the potential of the same denoiser on [-1, 1]
            return 4 * self.network((z + 1) / 2) - sum_per_image(z)
        return self.network(z)

    def with_potential(self, z: Tensor, sigma: float | Tensor) -> tuple[Tensor, Tensor]:
        """ψ(z), and g(z) for each image."""
        if (torch.as_tensor(sigma) - self.architecture["sigma"]).abs().max() > 1e-6:
            raise UserError(f"this prior was trained for sigma={self.fixed_sigma} alone; use denoiser=mmse")
        if z.shape[1] != self.channels or self.tile not in (None, z.shape[2:]):
            size = f" and {self.tile[0]} pixels a side" if self.tile else ""
            raise UserError(f"this prior takes only images of {self.channels} channels{size}; train one for these")
        keep_graph = torch.is_grad_enabled() and (self.training or z.requires_grad)
        with torch.enable_grad(), torch.autocast(z.device.type, enabled=False):
            point = self.to_network(z if z.requires_grad else z.detach().requires_grad_())
            potential = self._compute_potential(point)
            (gradient,) = torch.autograd.grad(potential.sum(), point, create_graph=keep_graph)
        return gradient.to(z.dtype), potential.detach()

    def forward(self, x: Tensor, sigma: float | Tensor) -> Tensor:
        return self.with_potential(x, sigma)[0]
