"""The paper's nonlinear blur: the network of Tran et al., "Explore Image Deblurring via Encoded Blur Kernel
Space" (CVPR 2021). Attribute names are those of the published checkpoint."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from acdc_exp.core.errors import UserError
from acdc_exp.core.tensors import Shape
from acdc_exp.core.weights import load_strictly, read_weights
from acdc_exp.operators.base import SmoothOperator


def _conv(inputs: int = 64, outputs: int = 64, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, padding=1)


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.conv2 = _conv(), _conv()

    def forward(self, v: Tensor) -> Tensor:
        return v + self.conv2(self.conv1(v).relu())


class _Level(nn.Module):
    """A level of the adapter's U-Net, holding the levels below it."""

    def __init__(self, widths: tuple[int, ...], top: bool = False) -> None:
        super().__init__()
        outer, inner = widths[:2]
        down = nn.Conv2d(outer, inner, 4, 2, 1, bias=False)
        self.top = top
        self.down = nn.Sequential(down) if top else nn.Sequential(nn.LeakyReLU(0.2), down)
        self.submodule = _Level(widths[1:]) if len(widths) > 2 else None
        self.up = nn.Sequential(nn.ReLU(), nn.ConvTranspose2d(2 * inner, outer, 4, 2, 1, bias=top))

    def forward(self, v: Tensor, code: Tensor) -> Tensor:
        below = self.down(v)
        if self.submodule is None:
            below = torch.cat([below, code.expand_as(below)], 1)
        else:
            below = self.submodule(below, code)
        return self.up(below).tanh() if self.top else torch.cat([self.up(below), v], 1)


class BlurNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        act, shuffle = nn.LeakyReLU(0.1), nn.PixelShuffle(2)
        self.feature_extractor = nn.Sequential(
            _conv(3), act, _conv(stride=2), act, _conv(stride=2), act, *(_Block() for _ in range(10))
        )
        self.adapter = nn.ModuleDict({"model": _Level((64, 64, 128, 256, 512, 512), top=True)})
        self.recon_trunk = nn.Sequential(
            *(_Block() for _ in range(20)),
            *(_conv(64, 256), shuffle, act),
            *(_conv(64, 256), shuffle, act),
            *(_conv(), act, _conv(64, 3)),
        )

    def forward(self, image: Tensor, code: Tensor) -> Tensor:
        return image + self.recon_trunk(self.adapter["model"](self.feature_extractor(image), code))


@lru_cache(maxsize=1)
@torch.inference_mode(False)  # cached weights outlive the caller's inference mode
def _load(path: Path, modified: int) -> BlurNetwork:
    with torch.device("meta"):
        network = BlurNetwork()
    weights = {key: value for key, value in read_weights(path).items() if not key.startswith("kernel_extractor.")}
    load_strictly(network, weights, path, "bkse")
    return network


class NonlinearBlur(SmoothOperator):
    task = "nonlinear_blur"
    code: Tensor

    def __init__(self, shape: Shape, path: Path | None) -> None:
        super().__init__()
        if path is None or not path.is_file():
            raise UserError("task=nonlinear_blur needs the bkse weights; set task.path to GOPRO_wVAE.pth")
        if shape[1:] != (3, 256, 256):
            raise UserError("task=nonlinear_blur takes 256×256 colour images only; set dataset.size=256")
        self.network = _load(path, path.stat().st_mtime_ns)
        self.register_buffer("code", 1.2 * torch.from_numpy(np.random.RandomState(0).randn(1, 512, 2, 2)).float())

    def forward(self, x: Tensor) -> Tensor:
        return (2 * self.network((x + 1) / 2, self.code) - 1).clamp(-1, 1)
