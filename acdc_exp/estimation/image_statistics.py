"""How sharp an image (1, C, H, W) is, and whether it is sharper than a scene can be."""

import math

import torch
from torch import Tensor
from torch.fft import irfft2, rfft2

VALIDATION_PATCH_SIZE = 512  # of the square by which an image is judged
MIN_SIDE = 12  # below it nothing can be told
STRONGEST, NOISE_PEAK_POWER = (
    1e-3,
    12.7,
)  # a fraction of the pixels, and the mean square of that top fraction of unit noise
PATCH_POSITION_COUNT = 5  # along each side


def find_max_contrast_patch(image: Tensor, side: int) -> tuple[slice, slice]:
    """The square of at most this side that has the most contrast over a few pixels, which noise has little of."""
    starts = [
        sorted({max(length - side, 0) * k // (PATCH_POSITION_COUNT - 1) for k in range(PATCH_POSITION_COUNT)})
        for length in image.shape[2:]
    ]
    squares = [(slice(top, top + side), slice(left, left + side)) for top in starts[0] for left in starts[1]]
    return max(squares, key=lambda square: measure_gradient_rms(image[(..., *square)][..., ::4, ::4], 0))


def crop_validation_patch(image: Tensor) -> Tensor:
    return image[(..., *find_max_contrast_patch(image, VALIDATION_PATCH_SIZE))]


def _compute_difference_power(image: Tensor, order: int, dims: tuple[int, ...], noise_std: float) -> float:
    """Of differences of this order, scaled so that white noise would have its variance, and less that variance."""
    if min(image.shape[2:]) <= order:
        return 0.0
    for dim in dims:
        image = image.diff(order, dim)
    return max(float(image.square().mean()) / math.comb(2 * order, order) ** len(dims) - noise_std**2, 0)


def measure_gradient_rms(image: Tensor, noise_std: float) -> float:
    """The RMS of the step between neighbours."""
    return math.sqrt(
        _compute_difference_power(image, 1, (2,), noise_std) + _compute_difference_power(image, 1, (3,), noise_std)
    )


def measure_aliasing(image: Tensor, noise_std: float) -> float:
    """The very finest detail over the fine: about 0.5 after a good shrinking filter, and 0.8 after none."""
    if min(image.shape[2:]) < MIN_SIDE:
        return 0.6
    grey, noise_std = image.mean(1, True), noise_std / math.sqrt(image.shape[1])
    fine, finest = (_compute_difference_power(grey, order, (2, 3), noise_std) for order in (1, 4))
    return math.sqrt(finest / (fine + noise_std**2 + 1e-12))


def measure_edge_sharpness(grey: Tensor, noise_std: float) -> float:
    """Of an image (H, W): its strongest third differences over its strongest first, along the softer side."""
    count = math.ceil(STRONGEST * grey.numel())

    def strongest(order: int, dim: int) -> float:
        power = float(grey.diff(order, dim).flatten().square().topk(count).values.mean())
        return max(power - NOISE_PEAK_POWER * math.comb(2 * order, order) * noise_std**2 * (order > 1), 0)

    return min(math.sqrt(strongest(3, dim) / (strongest(1, dim) + 1e-12)) for dim in (0, 1))


def measure_ringing(image: Tensor) -> float:
    """How surely a slope is followed by the opposite slope at some fixed offset. Most scenes have under 0.2."""
    if min(image.shape[2:]) < 2 * MIN_SIDE:
        return 0.0
    grey = image.mean((0, 1))
    slopes = torch.stack([grey.diff(dim=0)[:, 1:], grey.diff(dim=1)[1:]])
    slopes = slopes - slopes.mean((1, 2), True)
    sizes = slopes.square().sum(0).sqrt()
    slopes = slopes / (sizes + sizes.mean() + 1e-3)  # or one bright line would decide
    echoes = irfft2(rfft2(slopes).abs().square().sum(0), s=slopes.shape[1:])
    return -float(echoes.min() / (echoes[0, 0] + 1e-6 * grey.numel()))
