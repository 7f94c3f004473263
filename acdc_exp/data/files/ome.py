"""OME-XML: reading which planes a file of a multi-file set holds, and updating it for the restored copy."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import PurePath
from xml.etree import ElementTree

import numpy as np

from acdc_exp.data.files import get_output_tiff_suffix
from acdc_exp.data.files.image_file import VoxelSize, convert_voxel_size


def is_multifile(xml: str) -> bool:
    return len({uuid.text for uuid in ElementTree.fromstring(xml).iterfind(".//{*}TiffData/{*}UUID")}) > 1


def read_page_channels(xml: str, filename: str, page_count: int) -> dict[int, int]:
    """Map the index of each page in one file of a multi-file set to its channel."""
    root, channels = ElementTree.fromstring(xml), {}
    for pixels in root.iterfind(".//{*}Pixels"):
        axes = pixels.attrib["DimensionOrder"][:1:-1]  # slowest first, without X and Y
        sizes = {axis: int(pixels.attrib[f"Size{axis}"]) for axis in axes}
        sizes["C"] = len(pixels.findall("{*}Channel")) or sizes["C"]  # SizeC counts each sample of an RGB channel
        shape = tuple(sizes.values())
        for data in pixels.iterfind("{*}TiffData"):
            uuid = data.find("{*}UUID")
            if uuid is None or uuid.text == root.get("UUID") or uuid.get("FileName") == filename:
                first_plane = np.ravel_multi_index([int(data.get(f"First{axis}", 0)) for axis in axes], shape, "clip")
                stride = int(np.prod(shape[axes.index("C") + 1 :]))
                for index in range(int(data.get("PlaneCount", 1 if "IFD" in data.attrib else page_count))):
                    channels[int(data.get("IFD", 0)) + index] = int(first_plane + index) // stride % sizes["C"]
    return channels


def read_voxel_sizes(xml: str) -> list[VoxelSize | None]:
    """The voxel size of each image that has TIFF data. OME's default unit is the micrometre."""
    return [
        convert_voxel_size(*([pixels.get(f"PhysicalSize{axis}{key}") for axis in "ZYX"] for key in ("", "Unit")))
        for pixels in ElementTree.fromstring(xml).iterfind(".//{*}Pixels[{*}TiffData]")
    ]


def _update_geometry(pixels: ElementTree.Element, factor: int, is_transposed: bool) -> None:
    for template in ("Size{}", "PhysicalSize{}", "PhysicalSize{}Unit") if is_transposed else ():
        values = [pixels.attrib.pop(template.format(axis), None) for axis in "XY"]
        pixels.attrib |= {template.format(axis): value for axis, value in zip("YX", values, strict=True) if value}
    for axis in "XY":
        pixels.set(f"Size{axis}", str(int(pixels.attrib[f"Size{axis}"]) * factor))
        if size := pixels.get(f"PhysicalSize{axis}"):
            pixels.set(f"PhysicalSize{axis}", str(float(size) / factor))
    pixels.attrib |= {"BigEndian": "false"} if "BigEndian" in pixels.attrib else {}


def update_xml(xml: str, page_counts: Sequence[int], transposed: Sequence[bool], factor: int) -> bytes:
    """`page_counts` and `transposed` have an entry for each series of the file; `factor` is the upscaling factor.

    A single file's pages are written in their natural order. A multi-file set keeps its pages and references.
    """
    root = ElementTree.fromstring(xml)
    ElementTree.register_namespace("", root.tag.partition("}")[0][1:])
    images = root.findall(".//{*}Pixels[{*}TiffData]")
    if is_multifile(xml):
        for pixels in images:
            _update_geometry(pixels, factor, transposed[0])
        for uuid in root.iterfind(".//{*}UUID[@FileName]"):
            suffix = PurePath(name := uuid.attrib["FileName"]).suffix
            uuid.set("FileName", name.removesuffix(suffix) + get_output_tiff_suffix(suffix))
    else:
        series = zip(images, page_counts, accumulate(page_counts), transposed, strict=False)
        for pixels, count, end, is_transposed in series:
            _update_geometry(pixels, factor, is_transposed)
            first, *others = pixels.findall("{*}TiffData")
            first.clear()
            first.attrib = {"IFD": str(end - count), "PlaneCount": str(count)}
            removed = set(others)
            pixels[:] = [child for child in pixels if child not in removed]
    return ElementTree.tostring(root, "us-ascii", xml_declaration=True)
