"""DRUNet (Zhang et al., "Plug-and-Play Image Restoration with Deep Denoiser Prior", 2022), DPIR's denoiser.
Attribute names are those of the published checkpoint."""

from itertools import pairwise
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acdc_exp.core.weights import download, load_strictly, read_weights
from acdc_exp.priors.base import Prior
from acdc_exp.priors.spec import PriorSpec

WIDTHS = (64, 128, 256, 512)


def _build_conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.res = nn.Sequential(_build_conv(width, width), nn.ReLU(inplace=True), _build_conv(width, width))

    def forward(self, v: Tensor) -> Tensor:
        return v + self.res(v)


def _build_blocks(width: int) -> list[nn.Module]:
    return [_Block(width) for _ in range(4)]


class DrunetNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.m_head, self.m_tail = _build_conv(4, WIDTHS[0]), _build_conv(WIDTHS[0], 3)
        self.m_body = nn.Sequential(*_build_blocks(WIDTHS[-1]))
        for level, (fine, coarse) in enumerate(pairwise(WIDTHS), 1):
            down, up = nn.Conv2d(fine, coarse, 2, 2, bias=False), nn.ConvTranspose2d(coarse, fine, 2, 2, bias=False)
            self.add_module(f"m_down{level}", nn.Sequential(*_build_blocks(fine), down))
            self.add_module(f"m_up{level}", nn.Sequential(up, *_build_blocks(fine)))

    def forward(self, image_and_sigma: Tensor) -> Tensor:
        skips = [self.m_head(image_and_sigma)]
        for level in (1, 2, 3):
            skips.append(self.get_submodule(f"m_down{level}")(skips[-1]))
        h = self.m_body(skips[-1])
        for level in (3, 2, 1):
            h = self.get_submodule(f"m_up{level}")(h + skips[level])
        return self.m_tail(h + skips[0])


class Drunet(Prior):
    spec = PriorSpec(channels=3, receptive_radius=128, max_sigma=0.4, supports_batched_sigma=True)

    def __init__(self) -> None:
        super().__init__()
        self.network = DrunetNetwork()

    def forward(self, x: Tensor, sigma: float | Tensor) -> Tensor:
        height, width = x.shape[2:]
        image = F.pad((x + 1) / 2, (0, -width % 8, 0, -height % 8), mode="replicate")
        sigma_map = torch.ones_like(image[:, :1]) * sigma / 2
        return (
            2 * self.apply_network(self.to_network(torch.cat([image, sigma_map], 1)))[..., :height, :width].float() - 1
        )


def load_drunet(path: Path | None = None) -> Drunet:
    """The colour DRUNet from `path`, a copy of drunet_color.pth; by default from the hub."""
    path = path or download("deepinv/drunet", "drunet_color.pth", "set prior.path to a local copy")
    with torch.device("meta"):
        prior = Drunet()
    load_strictly(prior.network, read_weights(path), path, "DRUNet")
    return prior
