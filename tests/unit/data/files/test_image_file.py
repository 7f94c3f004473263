"""Behaviour that all formats share."""

import sys

import nibabel
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from file_helpers import copy_through_reader, read_array, read_series, write_dicom

from acdc_exp.core.errors import Unreadable
from acdc_exp.data.files import is_image_file

WRITERS = {
    "a.npy": np.save,
    "a.tif": tifffile.imwrite,
    "a.fits": fits.writeto,
    "a.fits.gz": fits.writeto,
    "a.nii": lambda path, values: nibabel.Nifti1Image(values.T, np.eye(4)).to_filename(path),
    "a.nii.gz": lambda path, values: nibabel.Nifti1Image(values.T, np.eye(4)).to_filename(path),
}
VALUES = np.random.default_rng(0).standard_normal((2, 40, 50)).astype("float32")


@pytest.mark.parametrize("name", WRITERS)
def test_non_finite_values_are_read_and_written_unchanged(tmp_path, name):
    values = VALUES.copy()
    values[1, 2, :3] = np.nan, np.inf, -np.inf
    WRITERS[name](path := tmp_path / name, values)
    output = copy_through_reader(path)
    assert read_series(path).no_data is None and output.name == name
    for file in (path, output):
        np.testing.assert_array_equal(read_array(file), values, strict=True)


@pytest.mark.parametrize("kept_fraction", [0, 0.01, 0.7])
@pytest.mark.parametrize("name", ["a.dcm", "a.fits", "a.fits.gz", "a.nii", "a.nii.gz"])
def test_truncated_file_raises_one_line(tmp_path, name, kept_fraction):
    WRITERS.get(name, write_dicom)(path := tmp_path / name, (1000 * VALUES).astype("int16"))
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    with pytest.raises(Unreadable, match=f"^cannot read {name}: .+$"):
        read_array(path)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("a.dcm", "pydicom", "ct"), ("a.FTS", "astropy", "fits"), ("a.nii.gz", "nibabel", "nifti")],
)
def test_missing_extra_is_named(tmp_path, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).touch()
    with pytest.raises(Unreadable, match=f"^reading {name} needs the `{extra}` extra; .*$"):
        read_array(tmp_path / name)


def test_is_image_file_knows_gzipped_images_and_dicom_without_an_extension(tmp_path):
    for name in ("IM0001", "1.2.840.7", "DICOMDIR"):
        write_dicom(tmp_path / name, np.zeros((4, 4), "uint8"))
    for name in ("a.1.NII.GZ", "a.tar.gz", "README"):
        (tmp_path / name).touch()
    assert {path.name for path in tmp_path.iterdir() if is_image_file(path)} == {"IM0001", "1.2.840.7", "a.1.NII.GZ"}
    assert read_array(tmp_path / "1.2.840.7").shape == (4, 4)
