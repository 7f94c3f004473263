"""Phantoms, simulated scans and scan files for the CT and MRI tests."""

from functools import cache

import h5py
import numpy as np
import scipy.ndimage
import skimage.data
import skimage.transform


@cache
def make_phantom(size):
    return skimage.transform.resize(skimage.data.shepp_logan_phantom(), (size, size)).astype(np.float32)


def make_disc(size, radius):
    return (radius + 0.5 - np.hypot(*np.indices((size, size)) - size // 2)).clip(0, 1)


@cache
def make_texture(size):
    """A photograph inside a disc, with values from 0.3 to 1."""
    return (0.3 + 0.7 * skimage.transform.resize(skimage.data.camera() / 255, (size, size))) * make_disc(
        size, 0.42 * size
    )


def make_sinogram(image, view_count=60, arc=180, noise=0.004):
    """(views, bins) by scikit-image, with a noise std that is `noise` times the peak."""
    sinogram = skimage.transform.radon(image, np.arange(view_count) * arc / view_count).T
    return sinogram + noise * sinogram.max() * np.random.default_rng(0).standard_normal(sinogram.shape)


PHANTOM = scipy.ndimage.gaussian_filter(make_phantom(64).astype(float), 0.5) * (
    np.hypot(*np.indices((64, 64)) - 32) < 32
)
COORDINATES = (np.arange(64) - 32) / 32 + 1j * (np.arange(64)[:, None] - 32) / 32
MAPS = 1 / (COORDINATES - 2 * 1j ** np.arange(4)[:, None, None])
MAPS /= np.linalg.norm(MAPS, axis=0)
LINES = (np.arange(64) % 2 == 0) | (abs(np.arange(64) - 31.5) < 8)
HEAD = 3e-4 * PHANTOM * np.exp(1j * COORDINATES.real)


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def centred_fft(x):
    return np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(x, (-2, -1)), norm="ortho"), (-2, -1))


def make_kspace(lines=LINES, coil_images=MAPS * HEAD, colouring=None):
    """With a noise std of 1e-6, times `colouring` (coils, coils) if given."""
    noise = 1e-6 * np.random.default_rng(0).standard_normal((*coil_images.shape, 2)) @ [1, 1j]
    noise = noise if colouring is None else np.tensordot(colouring, noise, 1)
    return ((centred_fft(coil_images) + noise) * lines).astype("complex64")


def write_bart(path, array):
    array.astype("complex64").ravel("F").tofile(path)
    path.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))}\n")
    return path


def write_hdf5(path, datasets, attributes=None):
    with h5py.File(path, "w") as file:
        file.update(datasets)
        for name, values in (attributes or {}).items():
            file[name].attrs.update(values)
    return path
