"""Datasets are lists of named sources; pixels are read only when a batch needs them."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from importlib.resources import files
from pathlib import Path

import numpy as np

from acdc_exp.core.errors import UserError, get_first_line
from acdc_exp.core.files import compute_file_digest
from acdc_exp.data.files import (
    DICOM_SUFFIXES,
    FITS_SUFFIXES,
    IMAGE_SUFFIXES,
    NIFTI_SUFFIXES,
    TIFF_SUFFIXES,
    open_image_file,
)
from acdc_exp.data.files.image_file import translate_read_errors
from acdc_exp.data.images import ImageWithDepth, from_integers, read_image, resize_and_crop, to_integers

# Public-domain and CC0 photographs that scikit-image installs.
DEMO_PHOTOGRAPHS = ("astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg")
STACK_SUFFIXES = {*TIFF_SUFFIXES, *DICOM_SUFFIXES, *FITS_SUFFIXES, *NIFTI_SUFFIXES, ".npy", ".gif", ".apng", ".webp"}


@dataclass(frozen=True)
class Source:
    """One image: a file or a page of one, or a function that gives its levels as (H, W, C)."""

    name: str
    content: Path | Callable[[], np.ndarray]
    page: int | None = None
    scan: Callable[[], np.ndarray] | None = None  # the raw measurement, of which the image is the reconstruction

    def digest(self) -> str:
        if callable(self.content):
            return hashlib.sha256(self.content().tobytes()).hexdigest()
        with translate_read_errors(self.name):
            if self.page is None:
                return compute_file_digest(self.content)
            status = self.content.stat()
            return _compute_stack_digest(self.content, status.st_mtime_ns, status.st_size)

    def levels(self) -> np.ndarray:
        return to_integers(self.read())

    def read(self, size: int | None = None) -> ImageWithDepth:
        pixels, bits = from_integers(self.content()) if callable(self.content) else read_image(self.content, self.page)
        return ImageWithDepth(pixels if size is None else resize_and_crop(pixels, size), bits)


@lru_cache(maxsize=64)
def _compute_stack_digest(path: Path, *version: int) -> str:
    """Its pages share one reading of the file."""
    return compute_file_digest(path)


def _list_run_figures(directory: Path) -> set[str]:
    """The names of the images that mode=eval has written directly in `directory`, if it is a run directory."""
    try:
        identity = json.loads((directory / "run.json").read_bytes())["identity"]
        if identity["mode"] != "eval":
            return set()
    except (OSError, ValueError, KeyError, TypeError):  # there is no run.json, or it is another program's
        return set()
    return {"grid.png", "reference.png"} if identity.get("term", {}).get("reference") else {"grid.png"}


def list_files(
    path: Path | None, is_included: Callable[[Path], bool], key: str = "dataset.path"
) -> tuple[list[Path], list[Path]]:
    """The included files directly in a directory, in name order, and the others; or one file."""
    if path is None:
        raise UserError("this dataset needs its images; set dataset.path to their directory")
    if not path.exists():
        raise UserError(f"{key}={path} does not exist; check the path")
    if path.is_file():
        return [path], []
    names = {file.name for file in path.iterdir() if not file.name.startswith(".") and not file.is_dir()}
    found = [path / name for name in sorted(names - _list_run_figures(path))]
    if not (included := dict.fromkeys(filter(is_included, found))):
        raise UserError(f"{path} holds no images (subdirectories are not searched); set {key} to one that does")
    return list(included), [file for file in found if file not in included]


def _list_pages(file: Path) -> list[Source]:
    """Each page of a stack is an image. A file that cannot be opened is reported when it is read."""
    count = 1
    if file.suffix.lower() in STACK_SUFFIXES:
        with suppress(UserError), open_image_file(file) as stored:
            count = sum(series.count for series in stored.series)
    if count == 1:
        return [Source(file.name, file)]
    return [Source(f"{file.stem}_{page + 1:0{len(str(count))}}{file.suffix}", file, page) for page in range(count)]


def folder(path: Path | None) -> Sequence[Source]:
    """The images directly in a directory, or if it has none, its .npy files; or one file."""
    found = list_files(path, lambda file: file.suffix.lower() in {*IMAGE_SUFFIXES, ".npy"})[0]
    images = [file for file in found if file.suffix.lower() != ".npy"] or found
    return [source for file in images for source in _list_pages(file)]


def demo(path: Path | None = None) -> Sequence[Source]:
    if path is not None:
        return folder(path)
    return [Source(name, Path(str(files("skimage") / "data" / name))) for name in DEMO_PHOTOGRAPHS]


def crops(path: Path | None = None) -> Sequence[Source]:
    """Twelve 64×64 crops of the demo's photographs, shrunk to 160×160 first."""
    if path is not None:
        return folder(path)

    @cache
    def downsample(photograph: Source) -> np.ndarray:
        return to_integers(photograph.read(160))

    def crop(photograph: Source, top: int, left: int) -> np.ndarray:
        return downsample(photograph)[top : top + 64, left : left + 64]

    return [
        Source(f"{Path(photograph.name).stem}_{index}.png", partial(crop, photograph, *corner))
        for photograph in demo()
        for index, corner in enumerate([(16, 40), (88, 16), (88, 88)])
    ]


def torchvision_images(name: str, train: bool) -> np.ndarray:
    """Downloaded once into PyTorch's cache. torchvision checks the files' checksums before it opens them."""
    import torch.hub
    import torchvision.datasets

    try:
        dataset = getattr(torchvision.datasets, name)(Path(torch.hub.get_dir()) / "datasets", train, download=True)
    except (OSError, RuntimeError) as error:
        raise UserError(
            f"cannot download {name} ({get_first_line(error)}); set dataset.path to your own copy"
        ) from error
    return np.asarray(dataset.data)


def cifar10(path: Path | None = None) -> Sequence[Source]:
    """A directory of CIFAR-10 images, or else the test set."""
    if path is not None:
        return folder(path)
    images = torchvision_images("CIFAR10", train=False)
    return [Source(f"{index:05}.png", partial(np.asarray, image)) for index, image in enumerate(images)]
