"""Random camera-shake kernels, distributed as those of the AC-DC paper."""

import math

import numpy as np
from PIL import Image, ImageDraw, ImageFilter


def _sample_trajectory(diagonal: float, intensity: float, rng: np.random.Generator) -> np.ndarray:
    """Points of a random walk as complex numbers, centred on their mean."""
    length = 0.75 * diagonal * (rng.uniform() + rng.uniform(0, intensity**2))
    steps: list[float] = []
    while sum(steps) <= length:
        steps.append(rng.beta(1, 30) * (1.1 - intensity) * diagonal)

    max_angle = rng.uniform(0, intensity * math.pi)
    flip_probability = rng.beta(2, 20)
    headings = [rng.uniform(-max_angle, max_angle)]
    for _ in steps[1:]:
        sign = math.copysign(1, headings[-1]) * (-1 if rng.uniform() < flip_probability else 1)
        headings.append(sign * rng.triangular(0, intensity * max_angle, max_angle + 0.1))

    path = np.cumsum(np.array(steps) * np.exp(1j * np.array(headings)))
    return (path - path.mean()) * np.exp(1j * rng.uniform(0, math.pi))


def sample_motion_kernel(side: int, intensity: float, rng: np.random.Generator) -> np.ndarray:
    """A non-negative (side, side) kernel that sums to 1. `intensity`, from 0 to 1, makes it longer and more curved."""
    while True:  # a path can be a single point, or miss the canvas
        path = _sample_trajectory(2 * side * math.sqrt(2), intensity, rng) + side * (1 + 1j)
        canvas = Image.new("L", (2 * side, 2 * side))
        ImageDraw.Draw(canvas).line([(point.real, point.imag) for point in path], fill=255)
        downsampled = canvas.filter(ImageFilter.GaussianBlur(1)).resize((side, side), Image.Resampling.LANCZOS)
        kernel = np.asarray(downsampled, dtype=np.float32)
        if kernel.any():
            return kernel / kernel.sum()
