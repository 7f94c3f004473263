import nibabel
import numpy as np
import pytest
from file_helpers import copy_through_reader, read_array, read_series
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

from acdc_exp.core.errors import Unreadable

AFFINE = from_matvec(Rotation.from_rotvec([0.1, 0.2, 0.3]).as_matrix() * [-0.5, 0.8, 2], [10, -20, 30])
VOLUMES = np.random.default_rng(0).uniform(-50, 900, (7, 6, 5, 2))


@pytest.mark.parametrize("image_class", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize(("name", "byte_order"), [("a.nii", ">"), ("a.nii.gz", "<")])
def test_nifti_keeps_its_scaling_header_and_extensions(tmp_path, image_class, name, byte_order):
    image = image_class(VOLUMES, AFFINE, image_class.header_class(endianness=byte_order), dtype="int16")
    image.header["descrip"] = b"T1 map"
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"acquired twice"))
    image.to_filename(path := tmp_path / name)
    source, result = nibabel.load(path), nibabel.load(copy_through_reader(path, transform=lambda page: page[::-1]))
    assert source.dataobj.slope != 1
    np.testing.assert_allclose(read_array(path), source.get_fdata().T, rtol=1e-6)
    np.testing.assert_array_equal(result.get_fdata(), source.get_fdata()[:, ::-1])
    assert result.header == source.header and result.header.extensions == source.header.extensions


def test_nifti_upscaling_keeps_the_field_of_view(tmp_path):
    image = nibabel.Nifti1Image(VOLUMES, AFFINE)
    image.set_qform(AFFINE, "scanner")
    image.to_filename(path := tmp_path / "a.nii")
    result = nibabel.load(copy_through_reader(path, 3))
    assert read_series(path).voxel_size == pytest.approx((2000, 800, 500))
    assert result.shape == (21, 18, 5, 2) and (result.header["qform_code"], result.header["sform_code"]) == (1, 2)
    expected_corners = apply_affine(AFFINE, [[-0.5, -0.5, 0], [6.5, 5.5, 4]])
    for affine in (result.get_qform(), result.get_sform()):
        np.testing.assert_allclose(
            apply_affine(affine, [[-0.5, -0.5, 0], [20.5, 17.5, 4]]), expected_corners, atol=1e-4
        )


def test_nifti_rgb_is_colour(tmp_path):
    values = np.arange(7 * 6 * 5 * 3).astype("u1").view([(name, "u1") for name in "RGB"]).reshape(7, 6, 5)
    nibabel.Nifti1Image(values, AFFINE).to_filename(path := tmp_path / "a.nii")
    assert read_series(path).is_colour and np.array_equal(read_array(path)[..., 1], values["G"].T)
    np.testing.assert_array_equal(nibabel.load(copy_through_reader(path)).dataobj, values)


def test_nifti_rejects_complex_values(tmp_path):
    nibabel.Nifti1Image(VOLUMES.astype("complex64"), AFFINE).to_filename(tmp_path / "a.nii")
    with pytest.raises(Unreadable, match="complex"):
        read_array(tmp_path / "a.nii")
