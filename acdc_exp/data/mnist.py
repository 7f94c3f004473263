"""MNIST, from a .npz file, from the IDX files, or downloaded."""

import gzip
import zipfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from acdc_exp.core.errors import UserError, get_first_line
from acdc_exp.data.datasets import Source, torchvision_images

IDX_MAGIC = 0x803  # unsigned bytes in three dimensions


def _read_idx(file: Path) -> np.ndarray:
    content = gzip.decompress(file.read_bytes()) if file.suffix.lower() == ".gz" else file.read_bytes()
    magic, *shape = np.frombuffer(content, ">u4", 4)
    if magic != IDX_MAGIC:
        raise ValueError("it is not an IDX file of images")
    return np.frombuffer(content, np.uint8, offset=16).reshape(shape)


def _read_digits(path: Path, split: str) -> np.ndarray:
    if path.is_dir():
        stem = "train" if split == "train" else "t10k"
        patterns = f"{stem}-images?idx3-ubyte*", "*.npz"
        candidates = (file for pattern in patterns for file in sorted(path.rglob(pattern)))
        if (file := next(filter(Path.is_file, candidates), None)) is None:
            raise UserError(f"{path} holds neither {stem}-images-idx3-ubyte nor a .npz file; check dataset.path")
        path = file
    try:
        digits = np.load(path)[f"x_{split}"] if path.suffix.lower() == ".npz" else _read_idx(path)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"cannot read MNIST from {path}: {get_first_line(error)}") from error
    if digits.dtype != np.uint8 or digits.ndim != 3:
        raise UserError(f"{path} holds {digits.dtype} of shape {digits.shape}; save uint8 of shape (N, 28, 28)")
    return digits


def mnist(split: Literal["train", "test"], path: Path | None = None) -> Sequence[Source]:
    digits = torchvision_images("MNIST", split == "train") if path is None else _read_digits(path, split)
    return [Source(f"{split}_{index:05}.png", partial(np.atleast_3d, digit)) for index, digit in enumerate(digits)]
