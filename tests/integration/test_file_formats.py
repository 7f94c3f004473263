import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
from astropy.io import fits
from file_helpers import encode_samples, write_dicom
from helpers import PHOTO, restore

import acdc_exp


def test_restore_keeps_the_brightness_of_a_10_bit_file(tmp_path):
    (tmp_path / "a.ppm").write_bytes(encode_samples(PHOTO[:16, :16].astype("uint16") * 4, "ppm", 10))
    output = restore(tmp_path / "a.ppm", tmp_path / "out", "task=denoise", "baseline=first_guess")
    result = imagecodecs.png_decode((output / "restored" / "a.png").read_bytes())
    np.testing.assert_allclose(result / 257, PHOTO[:16, :16], atol=1)


CLEAN = 8.0 * PHOTO[:48, :64, 0] - 1000
NOISY = np.round(CLEAN + np.random.default_rng(0).normal(0, 150, (2, *CLEAN.shape))).astype("int16")


def read_with_own_library(path):
    if path.suffix == ".dcm":
        dataset = pydicom.dcmread(path)
        return pydicom.pixels.apply_modality_lut(dataset.pixel_array, dataset)
    return fits.getdata(path) if path.suffix == ".fit" else nibabel.load(path).get_fdata().T


@pytest.mark.parametrize("name", ["a.dcm", "a.fit", "a.nii.gz"])
def test_restore_denoises_a_scientific_file_in_physical_units(tmp_path, name):
    if (path := tmp_path / name).suffix == ".dcm":
        write_dicom(path, (NOISY + 2048).astype("uint16"), RescaleSlope=1, RescaleIntercept=-2048)
    elif path.suffix == ".fit":
        fits.PrimaryHDU(2 * NOISY).writeto(path)
        fits.setval(path, "BSCALE", value=0.5)
    else:
        nibabel.Nifti1Image(NOISY.T, np.eye(4)).to_filename(path)
    result = read_with_own_library(restore(path, tmp_path / "out", "task=denoise") / "restored" / name)
    assert result.shape == NOISY.shape and np.sqrt(np.mean((result - CLEAN) ** 2)) < 90
    np.testing.assert_allclose(acdc_exp.restore_image(path, "denoise"), result, atol=0.51)
