import numpy as np
import pytest
import tifffile
from file_helpers import copy_through_reader, read_array, read_series
from helpers import PHOTO

from acdc_exp.data.files import open_image_file

STACK = np.stack([PHOTO[10 * k : 10 * k + 16, :24, 0] for k in range(4)]).astype("uint16")


@pytest.mark.parametrize(
    ("lines", "dtype", "axes", "unit"),
    [
        ("slices=4\nunit=µm", "uint16", "ZYX", r"\u00B5m"),
        ("unit=nm", "uint16", "ZYX", "nm"),
        ("slices=4\nunit=nm", "float64", "ZYX", "nm"),
        ("slices=2\nchannels=2\norder=zct\nunit=nm", "uint16", "CZYX", "nm"),
    ],
)
def test_imagej_stack_is_written_whatever_its_description(tmp_path, lines, dtype, axes, unit):
    description = f"ImageJ=1.53t\nimages=4\n{lines}\n".encode("latin-1")
    options = {"photometric": "minisblack", "metadata": None}
    tifffile.imwrite(tmp_path / "a.tif", STACK.astype(dtype), description=description, **options)
    with tifffile.TiffFile(copy_through_reader(tmp_path / "a.tif")) as result:
        assert (result.series[0].axes, result.series[0].dtype, result.imagej_metadata["unit"]) == (axes, dtype, unit)
        np.testing.assert_array_equal(result.asarray().reshape(STACK.shape), STACK)


def test_rotated_ome_tiff_stays_ome(tmp_path):
    metadata = {"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 2.0}
    tifffile.imwrite(tmp_path / "a.ome.tif", STACK, metadata=metadata, extratags=[(274, "H", 1, 6, False)])
    with tifffile.TiffFile(copy_through_reader(tmp_path / "a.ome.tif")) as result:
        pixels = tifffile.xml2dict(result.ome_metadata)["OME"]["Image"]["Pixels"]
        assert (result.series[0].kind, pixels["PhysicalSizeX"], pixels["PhysicalSizeY"]) == ("ome", 2, 0.5)
        np.testing.assert_array_equal(result.asarray(), np.rot90(STACK, -1, (1, 2)))


def test_multifile_ome_tiff_members_hold_only_their_own_planes(tmp_path):
    references = "".join(
        f'<TiffData FirstT="{t}" IFD="0" PlaneCount="2"><UUID FileName="t{t}.ome.tif">urn:uuid:{t}</UUID></TiffData>'
        for t in range(2)
    )
    expected = STACK.reshape(2, 2, 16, 24)
    for t, planes in enumerate(expected):
        xml = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{t}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint16" '
            f'SizeX="24" SizeY="16" SizeC="2" SizeZ="1" SizeT="2">{references}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"t{t}.ome.tif", planes, description=xml, metadata=None)
    with open_image_file(tmp_path / "t1.ome.tif") as image_file:
        (series,) = image_file.series
        assert [series.channel(index) for index in range(series.count)] == [0, 1]
        np.testing.assert_array_equal(series.page(0)[..., 0], expected[1, 0])
    outputs = [copy_through_reader(tmp_path / f"t{t}.ome.tif", factor=2) for t in range(2)]
    with tifffile.TiffFile(outputs[1]) as result:
        assert (len(result.pages), result.series[0].axes) == (2, "TCYX")
        np.testing.assert_array_equal(result.asarray(), expected.repeat(2, 2).repeat(2, 3))


OME_SIZES = {"PhysicalSizeZ": 300, "PhysicalSizeZUnit": "nm", "PhysicalSizeY": 0.2, "PhysicalSizeX": 0.1}


@pytest.mark.parametrize(
    ("kind", "metadata", "orientation", "expected"),
    [
        ("imagej", {"unit": "micron", "spacing": 0.3}, 1, (0.3, 0.2, 0.1)),
        ("imagej", {"unit": "nm", "zunit": "um"}, 1, (1, 2e-4, 1e-4)),
        ("imagej", {}, 1, None),
        ("ome", OME_SIZES, 1, (0.3, 0.2, 0.1)),
        ("ome", OME_SIZES, 6, (0.3, 0.1, 0.2)),
        ("ome", {"PhysicalSizeY": 0.2, "PhysicalSizeX": 0.1}, 1, None),
        ("shaped", {}, 1, None),
    ],
)
def test_tiff_voxel_size_is_in_micrometres(tmp_path, kind, metadata, orientation, expected):
    options = {kind: True, "metadata": {"axes": "ZYX"} | metadata, "extratags": [(274, "H", 1, orientation, False)]}
    tifffile.imwrite(path := tmp_path / "a.tif", STACK, photometric="minisblack", resolution=(10, 5), **options)
    assert read_series(path).voxel_size == pytest.approx(expected)
    upscaled = expected and (expected[0], expected[1] / 2, expected[2] / 2)
    assert read_series(copy_through_reader(path, 2)).voxel_size == pytest.approx(upscaled)


@pytest.mark.parametrize(("dtype", "text"), [("int16", "-9999"), ("float32", "-3.40282e+38"), ("float32", "-0.1")])
def test_tiff_no_data_equals_the_marked_samples(tmp_path, dtype, text):
    values = np.where(np.eye(8), float(text), 5).astype(dtype)
    tifffile.imwrite(path := tmp_path / "a.tif", values, extratags=[(42113, "s", 0, text, True)])
    for file in (path, copy_through_reader(path)):
        np.testing.assert_array_equal(read_array(file).astype(float) == read_series(file).no_data, np.eye(8))
