"""Full-reference metrics. Each takes two (B, C, H, W) batches in [-1, 1], and returns a tensor of shape (B,)."""

from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import torch
from torch import Tensor, nn

from acdc_exp.core.constraints import NonNegative
from acdc_exp.core.weights import download
from acdc_exp.data.images import read_image, resize, resize_and_crop


def luma(image: Tensor) -> Tensor:
    """BT.601's Y, from 16 to 235 of the 255 levels, as tables of super-resolution take it. Grey is unchanged."""
    if image.shape[1] != 3:
        return image
    weights = image.new_tensor([65.481, 128.553, 24.966]).view(3, 1, 1) / 255
    return (weights * (image + 1)).sum(1, keepdim=True) + 32 / 255 - 1


@cache
def load_lpips_network(average_pooling: bool, device: torch.device) -> nn.Module:
    """LPIPS-VGG on [0, 1]; the paper's has average pooling. piq.LPIPS cannot be given weights."""
    import piq
    import safetensors
    from torchvision.models import vgg

    with torch.device("meta"):
        trunk = vgg.make_layers(vgg.cfgs["D"])[:30]
    file = download("timm/vgg16.tv_in1k", "model.safetensors", "do without LPIPS: 'metrics=[psnr,ssim]' term=none")
    with safetensors.safe_open(file, "pt") as weights:
        trunk.load_state_dict({key: weights.get_tensor("features." + key) for key in trunk.state_dict()}, assign=True)
    heads_file = str(distribution("lpips").locate_file("lpips/weights/v0.1/vgg.pth"))
    heads = torch.load(heads_file, map_location="cpu", weights_only=True)
    return piq.ContentLoss(
        trunk.to(device, memory_format=torch.channels_last),
        layers=["3", "8", "15", "22", "29"],
        weights=[heads[f"lin{i}.model.1.weight"] for i in range(5)],
        replace_pooling=average_pooling,
        normalize_features=True,
        reduction="none",
    )


def lpips(image: Tensor, truth: Tensor, average_pooling: bool = True) -> Tensor:
    return load_lpips_network(average_pooling, image.device)((image + 1) / 2, (truth + 1) / 2)


def ssim(image: Tensor, truth: Tensor) -> Tensor:
    import piq

    # By default piq shrinks images of 384 px or more, which raises their score.
    return piq.ssim((image + 1) / 2, (truth + 1) / 2, reduction="none", downsample=False)


class LpipsToReference:
    """A term of the x-update, weight·LPIPS(x, reference), which pulls the result towards the image file `reference`."""

    def __init__(self, reference: Path, weight: NonNegative) -> None:
        self.reference, self.weight = read_image(Path(reference)).pixels, weight

    def __call__(self, x: Tensor) -> Tensor:
        (height, width), self.reference = x.shape[2:], self.reference.to(x.device)
        fitted = resize_and_crop(self.reference, height) if height == width else resize(self.reference, height, width)
        return self.weight * lpips(x, fitted.expand(len(x), -1, -1, -1)).view(-1, 1, 1, 1)
