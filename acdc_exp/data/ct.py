"""CT slices from DICOM, 16-bit PNG or .npy files, through one window of Hounsfield units; or synthetic phantoms."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import skimage.draw

from acdc_exp.core.errors import UserError
from acdc_exp.data.datasets import Source, list_files
from acdc_exp.data.files import open_image_file
from acdc_exp.data.files.arrays import load_array

AIR = -1024.0
PHANTOM_COUNT, PHANTOM_SIZE = 500, 512


def _is_dicom(file: Path) -> bool:
    """Scanners often save files with no extension, or with a dotted number for a name."""
    return file.suffix.lower() in (".dcm", ".ima") or (
        not any(map(str.isalpha, file.suffix)) and file.name != "DICOMDIR" and _import_pydicom().misc.is_dicom(file)
    )


def _import_pydicom() -> Any:
    try:
        import pydicom.misc
        import pydicom.pixels
    except ImportError as error:
        raise UserError("reading DICOM needs pydicom; install the `ct` extra") from error
    return pydicom


def _read_dicom(file: Path) -> np.ndarray:
    with open_image_file(file) as stored:
        series = stored.series[0]
        if series.count > 1 or series.is_colour:
            raise UserError(f"cannot read {file.name}: it is not a single grey slice")
        units = series.page(0)[..., 0]
    return np.where(units == series.no_data, AIR, units).astype(np.float32)


def _read_png(file: Path, offset: float) -> np.ndarray:
    with open_image_file(file) as stored:
        pixels = stored.series[0].page(0)
    if pixels.dtype != np.uint16 or pixels.shape[2] > 2:
        raise UserError(f"{file.name} is not 16-bit grey, so it has no Hounsfield units; use dataset=folder")
    return pixels[..., 0] - np.float32(offset)


def _read_array(file: Path, window: tuple[float, float]) -> np.ndarray:
    """Hounsfield units; or floats from 0 to 1, as the Mayo slices are distributed, which span the window."""
    values = np.squeeze(load_array(file))
    if values.ndim != 2 or values.dtype.kind not in "uif" or not np.isfinite(values).all():
        raise UserError(f"{file.name} is not a slice of finite numbers, but {values.dtype} of shape {values.shape}")
    is_windowed = values.dtype.kind == "f" and np.abs(values).max() < 2
    return window[0] + (window[1] - window[0]) * values if is_windowed else np.asarray(values, np.float32)


def _make_phantom(index: int) -> np.ndarray:
    """An ellipse of water with ellipses of lung, soft tissue and bone in it."""
    rng, size = np.random.default_rng(index), (PHANTOM_SIZE, PHANTOM_SIZE)

    def draw_ellipse(shift: float, min_radius: float, max_radius: float) -> tuple[np.ndarray, np.ndarray]:
        row, column = (0.5 + rng.uniform(-shift, shift, 2)) * PHANTOM_SIZE
        row_radius, column_radius = rng.uniform(min_radius, max_radius, 2) * PHANTOM_SIZE
        return skimage.draw.ellipse(row, column, row_radius, column_radius, size, rng.uniform(0, np.pi))

    units = np.full(size, AIR, np.float32)
    units[draw_ellipse(0.03, 0.33, 0.46)] = 0
    for _ in range(rng.integers(6, 14)):
        units[draw_ellipse(0.2, 0.015, 0.12)] = rng.choice([-800, -100, 100, 700]) + rng.uniform(-80, 80)
    return units


def _apply_window(read: Callable[[], np.ndarray], low: float, high: float) -> np.ndarray:
    return np.atleast_3d((((read() - low) / (high - low)).clip(0, 1) * 65535).round().astype(np.uint16))


def _get_patient_id(file: Path) -> str:
    if file.suffix.lower() in (".png", ".npy"):
        return file.stem.partition("_")[0]
    try:
        return str(_import_pydicom().dcmread(file, specific_tags=["PatientID"]).get("PatientID", ""))
    except UserError:
        raise
    except Exception:  # it is reported when its pixels are read
        return ""


def slices(
    window: tuple[float, float], offset: float, split: Literal["all", "train", "test"], path: Path | None = None
) -> Sequence[Source]:
    """dataset=ct: the slices under `path`, or synthetic phantoms.

    window: the Hounsfield units that become black and white.
    offset: what a PNG adds to Hounsfield units.
    split: `train` is the first half of the patients in name order, and `test` the rest; or subdirectories so named.
    """
    if window[0] >= window[1]:
        raise UserError(f"dataset.window={list(window)} is empty; give the lowest and the highest Hounsfield unit")
    readers: dict[str, Callable[[], np.ndarray]]
    if path is None:
        readers = {f"phantom_{index:03}.png": partial(_make_phantom, index) for index in range(PHANTOM_COUNT)}
        patients = {name: name for name in readers}
    else:
        if (path / split).is_dir():
            path, split = path / split, "all"
        suffix_readers = {".png": partial(_read_png, offset=offset), ".npy": partial(_read_array, window=window)}
        files = list_files(path, lambda file: file.suffix.lower() in suffix_readers or _is_dicom(file))[0]
        readers = {file.name: partial(suffix_readers.get(file.suffix.lower(), _read_dicom), file) for file in files}
        patients = {file.name: _get_patient_id(file) for file in files} if split != "all" else {}
    if split != "all":
        patient_ids = sorted(set(patients.values()))
        if len(patient_ids) < 2:
            raise UserError(f"{path} has slices of one patient only, so it cannot be split; set dataset.split=all")
        train_ids = set(patient_ids[: len(patient_ids) // 2])
        readers = {name: read for name, read in readers.items() if (patients[name] in train_ids) == (split == "train")}
    return [Source(name, partial(_apply_window, read, *window)) for name, read in readers.items()]
