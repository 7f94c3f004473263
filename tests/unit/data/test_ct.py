import numpy as np
import pydicom
import pytest
from scan_helpers import (
    make_phantom,
)

from acdc_exp.core.errors import UserError
from acdc_exp.data.ct import slices

WINDOW = (-1024, 3072)


def write_dicom(path, stored, patient, **tags):
    header = pydicom.Dataset()
    header.SOPClassUID, header.PatientID = pydicom.uid.CTImageStorage, patient
    header.set_pixel_data(np.array(stored, np.int16), "MONOCHROME2", 16)
    header.update(tags)
    header.save_as(path, enforce_file_format=True)


def to_hounsfield(source):
    return (source.levels()[..., 0] / 65535 * 4096 - 1024).round()


def test_slices_apply_dicom_rescaling_padding_and_patient_split(tmp_path):
    write_dicom(
        tmp_path / "IM1", [[0, 600], [2000, 50]], "b", RescaleSlope=2, RescaleIntercept=-1000, PixelPaddingValue=2000
    )
    write_dicom(tmp_path / "z.DCM", [[-2048, 40]], "a")
    write_dicom(tmp_path / "1.2.840.5", [[1, 2]], "a")
    (tmp_path / "README").write_text("no slice")
    (test,) = slices(WINDOW, 1024, "test", tmp_path)
    assert to_hounsfield(test).tolist() == [[-1000, 200], [-1024, -900]]
    assert [to_hounsfield(source).tolist() for source in slices(WINDOW, 1024, "train", tmp_path)] == [
        [[1, 2]],
        [[-1024, 40]],
    ]
    (tmp_path / "z.DCM").write_bytes((tmp_path / "z.DCM").read_bytes()[:-3])
    with pytest.raises(UserError, match=r"cannot read z\.DCM"):
        slices(WINDOW, 1024, "all", tmp_path / "z.DCM")[0].read()


def test_slices_from_dicom_equal_png_copies(shared):
    images = {source.name[:-4]: source for source in slices(WINDOW, 1024, "all", shared / "ct")}
    for source in slices(WINDOW, 1024, "all", shared / "ct" / "dicom"):
        assert np.array_equal(source.levels(), images[source.name[:-4]].levels())
    train, test = ({s.name[:7] for s in slices(WINDOW, 1024, split, shared / "ct")} for split in ("train", "test"))
    assert len(train) == len(test) == 5 and not train & test


def test_slices_read_intercept_from_functional_groups(tmp_path):
    transformation, group = pydicom.Dataset(), pydicom.Dataset()
    transformation.update({"RescaleSlope": 1, "RescaleIntercept": -1024})
    group.PixelValueTransformationSequence = [transformation]
    write_dicom(tmp_path / "a.dcm", [[24, 1024]], "a", SharedFunctionalGroupsSequence=[group])
    assert to_hounsfield(slices(WINDOW, 1024, "all", tmp_path)[0]).tolist() == [[-1000, 0]]


def test_slices_name_a_file_with_corrupt_compressed_data(tmp_path):
    write_dicom(tmp_path / "a.dcm", [[24, 1024]], "a")
    header = pydicom.dcmread(tmp_path / "a.dcm")
    header.file_meta.TransferSyntaxUID, header.PixelData = (
        pydicom.uid.JPEGLosslessSV1,
        pydicom.encaps.encapsulate([bytes(8)]),
    )
    header.save_as(tmp_path / "a.dcm")
    with pytest.raises(UserError, match=r"cannot read a\.dcm"):
        slices(WINDOW, 1024, "all", tmp_path)[0].read()


def test_slices_read_arrays_in_either_unit(tmp_path):
    for split, values in (("train", make_phantom(16)), ("test", 2048 * make_phantom(16) - 1024)):
        (tmp_path / split).mkdir()
        np.save(tmp_path / split / "slice_0.npy", values)
        (source,) = slices((-1024, 1024), 1024, split, tmp_path)
        np.testing.assert_allclose(source.read().pixels[0], 2 * make_phantom(16) - 1, atol=1e-4)
