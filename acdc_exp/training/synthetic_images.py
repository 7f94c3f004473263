"""Synthetic images with what photographs lack: flat colour, hard edges, lettering and regular patterns."""

import string

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

MAX_SHAPE_COUNT = 120  # in 256×256 pixels


def _sample_colour(rng: np.random.Generator) -> np.ndarray:
    if rng.uniform() < 0.25:
        return np.full(3, rng.choice([0, 255]))
    return (rng.uniform(0, 255) + rng.exponential(40) * rng.standard_normal(3)).clip(0, 255)


def _draw_shape_mask(size: int, supersampling: int, rng: np.random.Generator) -> Image.Image:
    """An ellipse, a box, a polygon, a line or some letters."""
    mask = Image.new("L", (size, size))
    draw, points = ImageDraw.Draw(mask), rng.uniform(0, size, (rng.integers(3, 6), 2))
    box, width = np.sort(points[:2], axis=0).ravel().tolist(), supersampling * int(rng.integers(1, 4))
    match rng.integers(5):
        case 0:
            draw.ellipse(box, rng.choice([0, 255, 255]).item(), 255, width)
        case 1:
            draw.rectangle(box, rng.choice([0, 255, 255]).item(), 255, width)
        case 2:
            draw.polygon(points.ravel().tolist(), 255)
        case 3:
            draw.line(points.ravel().tolist(), 255, width)
        case _:
            lines = ("".join(rng.choice(list(string.ascii_letters + string.digits + 9 * " "), 12)) for _ in range(3))
            draw.text((0, 0), "\n".join(lines), 255, ImageFont.load_default(supersampling * rng.uniform(8, 28)))
    return mask


def _draw_fill(size: int, supersampling: int, rng: np.random.Generator) -> Image.Image:
    """One colour, or curved waves between two: from a slow gradient down to fine stripes and checks."""
    if rng.uniform() < 0.6:
        return Image.new("RGB", (size, size), tuple(_sample_colour(rng).astype(int)))
    rows, columns = np.ogrid[:size, :size]
    waves = np.zeros((size, size))
    for _ in range(count := rng.integers(1, 3)):
        angle, period = rng.uniform(0, np.pi), supersampling * 2.5 * 100 ** rng.uniform() ** 2
        across, along = rows * np.cos(angle) + columns * np.sin(angle), rows * np.sin(angle) - columns * np.cos(angle)
        waves += np.sin(2 * np.pi * (across + rng.normal(0, 0.2) * along**2 / size) / period) / count
    first = _sample_colour(rng)
    colours = np.linspace(first, first + rng.uniform() * (_sample_colour(rng) - first), 256).astype(np.uint8)
    return Image.fromarray(colours[(127.5 * (waves + 1)).astype(np.uint8)])


def draw_synthetic_image(size: int, rng: np.random.Generator) -> Tensor:
    """A dead-leaves image (3, size, size) in [-1, 1]: overlapping shapes, many small and few large."""
    supersampling = int(rng.choice([1, 2, 2]))
    canvas = _draw_fill(supersampling * size, supersampling, rng)
    for _ in range(rng.integers(MAX_SHAPE_COUNT // 8, MAX_SHAPE_COUNT) * size**2 // 256**2 + 1):
        shape_size = supersampling * round(16 * 10 ** rng.uniform())
        left, top = rng.integers(-shape_size // 2, supersampling * size - shape_size // 2, 2).tolist()
        fill = _draw_fill(shape_size, supersampling, rng)
        canvas.paste(fill, (left, top), _draw_shape_mask(shape_size, supersampling, rng))
    return torch.from_numpy(np.array(canvas.resize((size, size)))).permute(2, 0, 1) / 127.5 - 1
