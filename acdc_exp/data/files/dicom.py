"""DICOM. A page is a frame after the rescale slope and intercept. The output is a derived, uncompressed instance."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels import get_decoder, pixel_array
from pydicom.pixels.utils import pixel_dtype
from pydicom.valuerep import DSfloat

from acdc_exp.data.files.image_file import (
    ImageFile,
    Pages,
    Series,
    VoxelSize,
    check_page_count,
    check_size,
    convert_voxel_size,
    translate_read_errors,
)
from acdc_exp.data.files.rescale import Rescale

PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
STALE_KEYWORDS = {"SmallestImagePixelValue", "LargestImagePixelValue", "IconImageSequence"}
STALE_KEYWORDS |= {"ExtendedOffsetTable", "ExtendedOffsetTableLengths", "EncapsulatedPixelDataValueTotalLength"}
SPACING_KEYWORDS = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing", "ImagePlanePixelSpacing")
# This module is pydicom's decoding plugin for the transfer syntaxes that Pillow decodes only in part, or not at all.
CODECS = {
    **dict.fromkeys([uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1], imagecodecs.jpeg_decode),
    **dict.fromkeys([uid.JPEGLSLossless, uid.JPEGLSNearLossless], imagecodecs.jpegls_decode),
    **dict.fromkeys([uid.JPEG2000Lossless, uid.JPEG2000], imagecodecs.jpeg2k_decode),
    **dict.fromkeys([uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K], imagecodecs.jpeg2k_decode),
}


def is_available(transfer_syntax: str) -> bool:
    """Part of pydicom's plugin interface."""
    return transfer_syntax in CODECS


def _decode_frame(content: bytes, runner: Any) -> bytes:
    runner.set_option("planar_configuration", 0)
    return CODECS[runner.transfer_syntax](content).astype(runner.pixel_dtype).tobytes()


for _syntax in CODECS:
    get_decoder(_syntax).add_plugin("acdc_exp", (__name__, "_decode_frame"))


def _find_owner(dataset: Any, index: int, keyword: str) -> Any:
    """The dataset that holds frame `index`'s attribute: enhanced images keep it in a functional group."""
    groups = [
        *dataset.get("PerFrameFunctionalGroupsSequence", [])[index : index + 1],
        *dataset.get("SharedFunctionalGroupsSequence", []),
    ]
    sequences = (element for group in groups for element in group if element.VR == "SQ" and not element.is_private)
    return next((item for sequence in sequences for item in sequence.value if keyword in item), dataset)


def _get_frame_value(dataset: Any, index: int, keyword: str) -> Any:
    return _find_owner(dataset, index, keyword).get(keyword)


def _get_rescale(dataset: Any, frame_count: int) -> Rescale:
    dtype, get_value = pixel_dtype(dataset, as_float="PixelData" not in dataset), partial(_get_frame_value, dataset)
    coefficients = [
        (float(get_value(index, "RescaleSlope") or 1), float(get_value(index, "RescaleIntercept") or 0))
        for index in range(frame_count)
    ]
    padding = [dataset.get(keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    # Some scanners write a negative value as unsigned, which the cast undoes.
    ends = np.array([value for value in padding if value is not None]).astype(dtype).tolist()
    return Rescale(dtype, coefficients, (min(ends), max(ends)) if ends else None, dataset.get("BitsStored"))


def _get_voxel_size(dataset: Any) -> VoxelSize | None:
    get_value = partial(_get_frame_value, dataset)
    positions = [get_value(index, "ImagePositionPatient") for index in (0, 1)]
    distance = math.dist(*positions) if all(positions) else None
    spacing = distance or get_value(0, "SpacingBetweenSlices") or get_value(0, "SliceThickness")
    return convert_voxel_size([spacing, *np.ravel(get_value(0, "PixelSpacing"))], 3 * ["mm"])


def _format_decimals(values: np.ndarray) -> list[Any]:
    return [DSfloat(value, auto_format=True) for value in values.tolist()]  # at most 16 characters each


def _upscale_header(dataset: Any, frame_count: int, factor: int) -> None:
    """Subdivide each pixel, and keep the field of view. A frame's position is the centre of its first pixel."""
    owners = {id(owner := _find_owner(dataset, k, "ImagePositionPatient")): (owner, k) for k in range(frame_count)}
    for owner, index in owners.values():
        keywords = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
        position, orientation, spacing = (_get_frame_value(dataset, index, keyword) for keyword in keywords)
        if position and orientation and spacing:
            diagonal = np.array(spacing, float)[::-1] @ np.array(orientation, float).reshape(2, 3)
            owner.ImagePositionPatient = _format_decimals(np.array(position, float) + (1 / factor - 1) / 2 * diagonal)
    for element in dataset.iterall():
        if element.is_empty:
            continue
        if element.keyword in SPACING_KEYWORDS:
            element.value = _format_decimals(np.array(element.value, float, ndmin=1) / factor)
        elif element.keyword.startswith("PhysicalDelta"):  # this and the next calibrate ultrasound regions
            element.value /= factor
        elif element.keyword.startswith(("RegionLocation", "ReferencePixelX", "ReferencePixelY")):
            element.value = element.value * factor + (factor - 1) * ("Max" in element.keyword)
    dataset.Rows, dataset.Columns = factor * dataset.Rows, factor * dataset.Columns
    del dataset[0x60000000:0x61000000]  # overlay planes


def _mark_as_derived(dataset: Any, output_directory: Path) -> None:
    """A new instance, in a new series that all files of the source series in `output_directory` share."""
    source = pydicom.Dataset()
    source.ReferencedSOPClassUID, source.ReferencedSOPInstanceUID = dataset.SOPClassUID, dataset.SOPInstanceUID
    dataset.SourceImageSequence, dataset.DerivationDescription = [source], "Restored by acdc_exp"
    dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = uid.generate_uid()
    series_key = ascii((dataset.get("SeriesInstanceUID"), output_directory))
    dataset.SeriesInstanceUID = uid.generate_uid(entropy_srcs=[series_key])
    dataset.ImageType = dataset.get("ImageType") or ["DERIVED", "SECONDARY"]
    for element in dataset.iterall():
        if element.keyword in ("ImageType", "FrameType") and element.VM > 1:
            element.value[0] = "DERIVED"
    for keyword in STALE_KEYWORDS:
        dataset.pop(keyword, None)


@contextmanager
def open_dicom(path: Path) -> Iterator[ImageFile]:
    with translate_read_errors(path.name):
        dataset = pydicom.dcmread(path, force=True)  # old files lack the preamble
        keyword = next(filter(dataset.__contains__, PIXEL_KEYWORDS), None)
        if keyword is None or "TransferSyntaxUID" not in dataset.file_meta:
            raise ValueError("it is not a DICOM image: it lacks pixel data or a transfer syntax")
        if dataset.PhotometricInterpretation == "PALETTE COLOR" or dataset.BitsAllocated == 1:
            raise ValueError("it is a palette or binary DICOM image; convert it to RGB or greyscale")
        check_size(path.name, dataset.Rows, dataset.Columns)
        frame_count, is_colour = int(dataset.get("NumberOfFrames") or 1), dataset.SamplesPerPixel == 3
        check_page_count(path.name, frame_count)
        rescale = _get_rescale(dataset, frame_count)
        series = Series(
            path.name,
            frame_count,
            lambda index: np.atleast_3d(rescale.decode(pixel_array(dataset, index=index), index)),
            is_colour,
            is_inverted=dataset.PhotometricInterpretation == "MONOCHROME1",
            sample_axis=-1 if is_colour else None,
            voxel_size=_get_voxel_size(dataset),
            no_data=rescale.no_data,
        )

    def write_file(output: BinaryIO, all_pages: Sequence[Pages], factor: int) -> None:
        with translate_read_errors(path.name):  # pydicom parses each element on first access
            derived = pydicom.dcmread(path, force=True)
            derived.preamble = None  # it may point into the old file
            _mark_as_derived(derived, Path(output.name).resolve().parent)
            if factor > 1:
                _upscale_header(derived, frame_count, factor)
        if derived.file_meta.TransferSyntaxUID.is_compressed:
            derived.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        if is_colour:  # pixel_array has converted YBR
            derived.PhotometricInterpretation, derived.PlanarConfiguration = "RGB", 0
        content = b"".join(rescale.encode(page, index) for index, page in enumerate(all_pages[0]))
        integer_vr = "OB" if dataset.BitsAllocated == 8 else "OW"
        derived.add_new(keyword, integer_vr if keyword == "PixelData" else dataset[keyword].VR, content)
        derived.save_as(output, enforce_file_format=True)

    yield ImageFile([series], ".dcm", write_file)
