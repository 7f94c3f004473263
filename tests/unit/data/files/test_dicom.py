import imagecodecs
import numpy as np
import pydicom
import pytest
from file_helpers import copy_through_reader, read_array, read_series, write_dicom
from pydicom import uid
from pydicom.encaps import encapsulate

STORED = np.random.default_rng(0).integers(0, 4096, (2, 16, 24)).astype("uint16")
ENCODERS = {
    uid.JPEGLosslessSV1: lambda frame: imagecodecs.jpeg8_encode(frame, lossless=True, bitspersample=16),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda frame: imagecodecs.jpeg2k_encode(frame, codecformat="j2k"),
}


def build_item(**attributes):
    (item := pydicom.Dataset()).update(attributes)
    return item


def test_dicom_output_is_a_derived_instance_in_one_new_series(tmp_path):
    attributes = {"RescaleSlope": 1, "RescaleIntercept": -1024, "LargestImagePixelValue": 4095}
    paths = [write_dicom(tmp_path / f"{index}.dcm", STORED[index], bits=12, **attributes) for index in range(2)]
    np.testing.assert_array_equal(read_array(paths[0]), STORED[0].astype("int16") - 1024, strict=True)
    source = pydicom.dcmread(paths[0])
    first, second = (pydicom.dcmread(copy_through_reader(path, transform=lambda page: page + 9)) for path in paths)
    np.testing.assert_array_equal(first.pixel_array, (STORED[0] + 9).clip(max=4095))
    assert len({source.SOPInstanceUID, first.SOPInstanceUID, second.SOPInstanceUID}) == 3
    assert first.file_meta.MediaStorageSOPInstanceUID == first.SOPInstanceUID
    assert first.SeriesInstanceUID == second.SeriesInstanceUID != source.SeriesInstanceUID
    assert first.SourceImageSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID
    assert (first.ImageType[0], first.PatientID, first.RescaleIntercept) == ("DERIVED", "P1", -1024)
    assert "LargestImagePixelValue" not in first


@pytest.mark.parametrize("transfer_syntax", [*ENCODERS, uid.RLELossless])
def test_dicom_compressed_frames_are_written_uncompressed(tmp_path, transfer_syntax):
    dataset = pydicom.dcmread(path := write_dicom(tmp_path / "a.dcm", STORED))
    if transfer_syntax in ENCODERS:
        dataset.PixelData = encapsulate([bytes(ENCODERS[transfer_syntax](frame)) for frame in STORED])
        dataset["PixelData"].VR, dataset.file_meta.TransferSyntaxUID = "OB", transfer_syntax
    else:
        dataset.compress(transfer_syntax)
    dataset.save_as(path)
    result = pydicom.dcmread(copy_through_reader(path))
    assert result.file_meta.TransferSyntaxUID == uid.ExplicitVRLittleEndian
    np.testing.assert_array_equal(result.pixel_array, STORED)


def test_dicom_ybr_is_written_as_rgb(tmp_path):
    rgb = (STORED[0, :, :, None] // [17, 23, 40]).astype("uint8")
    path = write_dicom(tmp_path / "a.dcm", pydicom.pixels.convert_color_space(rgb, "RGB", "YBR_FULL"), "YBR_FULL")
    result = pydicom.dcmread(copy_through_reader(path))
    assert result.PhotometricInterpretation == "RGB" and read_series(path).is_colour
    np.testing.assert_allclose(result.pixel_array.astype(int), rgb, atol=2)


@pytest.mark.parametrize("padding", [-2000, 63536])
def test_dicom_padding_is_no_data_in_physical_units(tmp_path, padding):
    stored = np.where(np.eye(16, 24), -2000, STORED[0].astype("int16"))
    dataset = pydicom.dcmread(path := write_dicom(tmp_path / "a.dcm", stored, RescaleSlope=2, RescaleIntercept=-24))
    dataset.add_new("PixelPaddingValue", "SS" if padding < 0 else "US", padding)
    dataset.save_as(path)
    assert read_series(path).no_data == -4024 and np.array_equal(read_array(path) == -4024, np.eye(16, 24))
    np.testing.assert_array_equal(pydicom.dcmread(copy_through_reader(path)).pixel_array, stored)


def test_dicom_functional_groups_give_each_frame_its_scale_and_position(tmp_path):
    frames = [
        build_item(
            PixelValueTransformationSequence=[build_item(RescaleSlope=slope, RescaleIntercept=-5)],
            PlanePositionSequence=[build_item(ImagePositionPatient=[x, 20, 30])],
        )
        for slope, x in ((0.5, 10), (2, 13))
    ]
    shared = build_item(
        PixelMeasuresSequence=[build_item(PixelSpacing=[0.6, 0.9], SliceThickness=5)],
        PlaneOrientationSequence=[build_item(ImageOrientationPatient=[0, 1, 0, 0, 0, -1])],
    )
    groups = {"PerFrameFunctionalGroupsSequence": frames, "SharedFunctionalGroupsSequence": [shared]}
    path = write_dicom(tmp_path / "a.dcm", STORED, **groups)
    np.testing.assert_array_equal(read_array(path), STORED * np.reshape([0.5, 2], (2, 1, 1)) - 5)
    assert read_series(path).voxel_size == pytest.approx((3000, 600, 900))
    result = pydicom.dcmread(output := copy_through_reader(path, 3))
    assert read_series(output).voxel_size == pytest.approx((3000, 200, 300))
    np.testing.assert_array_equal(result.pixel_array, STORED.repeat(3, 1).repeat(3, 2))
    position = result.PerFrameFunctionalGroupsSequence[1].PlanePositionSequence[0].ImagePositionPatient
    assert list(position) == pytest.approx([13, 20 - 0.3, 30 + 0.2])  # one new pixel up and to the left


def test_dicom_of_a_scanner_keeps_its_pixels_and_other_attributes(shared, tmp_path):
    for source_path in (shared / "ct" / "dicom").iterdir():
        (path := tmp_path / source_path.name).write_bytes(source_path.read_bytes())
        source, result = pydicom.dcmread(path), pydicom.dcmread(copy_through_reader(path))
        np.testing.assert_array_equal(read_array(path), pydicom.pixels.apply_modality_lut(source.pixel_array, source))
        changed = {element.keyword for element in source if result.get(element.tag) != element}
        assert changed <= {"ImageType", "SOPInstanceUID", "SeriesInstanceUID"}
