"""Blurred test images with known kernels."""

import numpy as np
import scipy.ndimage
import skimage.data
import torch
from PIL import Image

TRUTH = np.array(Image.fromarray(skimage.data.astronaut()).reduce(2))[:208, 24:232]


def make_curved_psf():
    """An asymmetric motion PSF whose centroid is its centre."""
    angles = np.linspace(0, 3, 400)
    path = np.stack([7 * np.cos(angles), 5 * np.sin(1.4 * angles)])
    counts = np.histogram2d(*path - path.mean(1)[:, None], 21, 2 * [[-10.5, 10.5]])[0]
    kernel = scipy.ndimage.gaussian_filter(counts, 0.5)
    return torch.from_numpy(kernel / kernel.sum()).float()


def blur_image(kernel, noise=2.55, gain=1, scene=TRUTH, gamma=1):
    """An 8-bit image (H, W, C) from a `scene` on [0, 255] and above, blurred in the light that `gamma` decodes."""
    y = gain * scipy.ndimage.convolve(scene.astype(float) ** gamma, np.asarray(kernel)[..., None]) ** (1 / gamma)
    return (y + noise * np.random.default_rng(0).standard_normal(y.shape)).round().clip(0, 255).astype("uint8")


def to_tensor(image):
    return torch.from_numpy(image).permute(2, 0, 1)[None] / 127.5 - 1
