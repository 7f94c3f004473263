"""Priors whose denoiser works in the latent space of an autoencoder."""

import math
from dataclasses import replace
from typing import Any, NoReturn, Protocol, Self

import torch
from torch import Tensor, nn

from acdc_exp.core.errors import NotApplicable
from acdc_exp.core.tensors import Shape, pad_by_reflection
from acdc_exp.core.weights import compute_weights_hash
from acdc_exp.priors.base import Denoise, FunctionPrior, Prior, get_spec

LATENT_SOLVERS = "psld or latent_daps"


class Autoencoder(Protocol):
    """Differentiable maps between images (B, C, H, W) in [-1, 1] and latents (B, c, h, w), in fp32."""

    def encode(self, x: Tensor) -> Tensor: ...

    def decode(self, z: Tensor) -> Tensor: ...


class LatentPrior(Prior):
    """A prior on latents, with the autoencoder that maps them to images.

    Args:
        denoiser: D(z, sigma) on latents, a `Prior` or a function.
        autoencoder: it always runs in fp32, because solvers differentiate it.
        channels: of the autoencoder's images; None for any. A grey image is replicated to 3.
        multiple: its downsampling factor. Images are padded to a multiple of it.
    """

    def __init__(
        self, denoiser: Denoise, autoencoder: Autoencoder, channels: int | None = None, multiple: int = 1
    ) -> None:
        super().__init__()
        self.denoiser = denoiser if isinstance(denoiser, Prior) else FunctionPrior(denoiser)
        self.autoencoder = autoencoder
        self.spec = replace(get_spec(self.denoiser), channels=channels, multiple=multiple, tile=None)

    def __call__(self, *arguments: Any, **options: Any) -> NoReturn:
        self.forward()

    def forward(self, *arguments: Any) -> NoReturn:
        raise NotApplicable(
            f"this prior denoises latents, but the method denoises images; use baseline={LATENT_SOLVERS}"
        )

    def encode(self, x: Tensor) -> Tensor:
        """The latents of images x (B, C, H, W) in [-1, 1]."""
        if self.channels not in (None, x.shape[1]) and x.shape[1] != 1:
            raise NotApplicable(f"this latent prior takes grey images or {self.channels} channels, not {x.shape[1]}")
        x = pad_by_reflection(x, *(math.ceil(size / self.multiple) * self.multiple for size in x.shape[2:]))
        return self.autoencoder.encode(x.expand(-1, self.channels or -1, -1, -1))

    def decode(self, z: Tensor, shape: Shape | None = None) -> Tensor:
        """The images of latents z. The `shape` of the encoded images undoes their padding and replication."""
        x = self.autoencoder.decode(z)
        if shape is None:
            return x
        return (x.mean(1, True) if shape[1] == 1 else x)[..., : shape[2], : shape[3]]

    def move_to_device(self, device: torch.device, dtype: torch.dtype) -> Self:
        nn.Module.to(self, device)
        self.denoiser.move_to_device(device, dtype)
        return self.eval().requires_grad_(False)

    def accelerate(self, compiled: bool = False, **compile_options: Any) -> None:
        self.denoiser.accelerate(compiled, **compile_options)

    def compute_hash(self) -> str:
        module = self.autoencoder if isinstance(self.autoencoder, nn.Module) else nn.Identity()
        return compute_weights_hash(module, self.denoiser.compute_hash())


class _IdentityAutoencoder:
    def encode(self, x: Tensor) -> Tensor:
        return x

    def decode(self, z: Tensor) -> Tensor:
        return z


def get_latent_prior(prior: Denoise) -> LatentPrior:
    """`prior` for a latent solver. A plain function declares no space, so its latents are the images themselves."""
    if isinstance(prior, LatentPrior):
        return prior
    if isinstance(prior, Prior):
        raise NotApplicable(
            "the method needs a latent prior, such as prior=diffusers with an LDM or Stable Diffusion pipeline; "
            f"with this pixel-space prior use baseline=acdc, daps, dps, or any other that is not {LATENT_SOLVERS}"
        )
    return LatentPrior(prior, _IdentityAutoencoder())
