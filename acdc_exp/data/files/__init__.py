"""Opening an image file, whatever its format."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from acdc_exp.core.errors import Unreadable
from acdc_exp.data.files.image_file import ImageFile, require_extra, translate_read_errors

PILLOW_SUFFIXES = {".png", ".apng", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".webp", ".gif", ".avif", ".jp2", ".j2k"}
PILLOW_SUFFIXES |= {".pbm", ".pgm", ".ppm", ".pnm", ".tga", ".heic", ".heif"}
TIFF_SUFFIXES = {".tif", ".tiff", ".btf", ".tf8"}
DICOM_SUFFIXES = {".dcm", ".dicom", ".ima"}
FITS_SUFFIXES = {".fits", ".fit", ".fts", ".fz", ".fits.gz", ".fit.gz", ".fts.gz"}
NIFTI_SUFFIXES = {".nii", ".nii.gz"}
# Listed so that a raw file gets an error message instead of being skipped.
RAW_SUFFIXES = {".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".raf", ".orf", ".rw2", ".pef", ".srw", ".raw"}
IMAGE_SUFFIXES = PILLOW_SUFFIXES | TIFF_SUFFIXES | DICOM_SUFFIXES | FITS_SUFFIXES | NIFTI_SUFFIXES | RAW_SUFFIXES
ARRAY_SUFFIXES = {".npy", ".npz", ".mat"}
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
DICOM_PREAMBLE_SIZE = 128


def get_suffix(path: Path) -> str:
    """The file extension in lower case. That of a gzipped file has two parts, such as ".nii.gz"."""
    return ("".join(path.suffixes[-2:]) if path.suffix.lower() == ".gz" else path.suffix).lower()


def get_output_tiff_suffix(input_suffix: str) -> str:
    return ".tiff" if input_suffix.lower() == ".tiff" else ".tif"


def _has_dicom_signature(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(DICOM_PREAMBLE_SIZE + 4)[DICOM_PREAMBLE_SIZE:] == b"DICM"
    return False


def is_image_file(path: Path) -> bool:
    """By its extension, or by the DICOM signature: scanners save files without an extension, or named by a UID."""
    return get_suffix(path) in IMAGE_SUFFIXES or (path.name != "DICOMDIR" and _has_dicom_signature(path))


@contextmanager
def open_image_file(path: Path) -> Iterator[ImageFile]:
    """Open an image or array file. Each format's library is imported on first use."""
    if (suffix := get_suffix(path)) in RAW_SUFFIXES:
        raise Unreadable(f"{path.name} is a camera's raw file; develop it into a 16-bit TIFF first")
    with translate_read_errors(path.name), path.open("rb") as file:
        is_tiff = file.read(4) in TIFF_SIGNATURES
    # A DICOM file's preamble may be a TIFF header.
    if suffix in DICOM_SUFFIXES or (suffix not in TIFF_SUFFIXES and _has_dicom_signature(path)):
        require_extra("ct", "pydicom", path)
        from acdc_exp.data.files.dicom import open_dicom as open_file
    elif is_tiff:
        from acdc_exp.data.files.tiff import open_tiff as open_file
    elif suffix in FITS_SUFFIXES:
        require_extra("fits", "astropy", path)
        from acdc_exp.data.files.fits import open_fits as open_file
    elif suffix in NIFTI_SUFFIXES:
        require_extra("nifti", "nibabel", path)
        from acdc_exp.data.files.nifti import open_nifti as open_file
    elif suffix in ARRAY_SUFFIXES:
        from acdc_exp.data.files.arrays import open_array as open_file
    else:
        from acdc_exp.data.files.pillow import open_image as open_file
    with open_file(path) as image_file:
        yield image_file
