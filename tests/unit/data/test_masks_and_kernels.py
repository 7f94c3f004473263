import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.ndimage
import tifffile
from helpers import KERNEL, PHOTO
from PIL import Image

from acdc_exp.core.errors import UserError
from acdc_exp.data.masks_and_kernels import read_kernel, read_mask


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("1,2,0,0\n0,3,4,0\n0,0,5,6\n", "utf-8-sig"),
        ("0.1 0.2 0 0\r\n0   .3 4e-1 0\r\n0 0 0.5 0.6", "ascii"),
        ("Noyau mesuré;;;\n\n0,1;0,2;0;0;\n0;0,3;0,4;0;\n0;0;0,5;0,6;\n;;;;\n", "cp1252"),
        ("0,1\t0,2\t0\t0\n0\t0,3\t0,4\t0\n0\t0\t0,5\t0,6\n", "utf-16"),
        ('# PSF 7\n"0,1","0,2",0,0\n0,"0,3","0,4",0\n0,0,"0,5","0,6"\n', "utf-8"),
        ("1, 2, 0, 0\n0, 3, 4, 0\n0, 0, 5, 6\n", "ascii"),
    ],
)
def test_text_kernels(tmp_path, text, encoding):
    (tmp_path / "kernel.csv").write_bytes(text.encode(encoding))
    np.testing.assert_allclose(read_kernel(tmp_path / "kernel.csv"), KERNEL, atol=1e-6)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,0\n0,0", "sums to 0"),
        ("1,nan\n1,1", "NaN"),
        ("1,2\n3", "line 2"),
        ("1,x\n3,4", "'x'"),
        ("", "no numbers"),
        ("#DIV/0!,1\n2,3", "line 1"),
    ],
)
def test_bad_kernels_name_the_file_and_the_cause(tmp_path, text, cause):
    (tmp_path / "kernel.csv").write_text(text)
    with pytest.raises(UserError, match=cause) as caught:
        read_kernel(tmp_path / "kernel.csv")
    assert "kernel.csv" in str(caught.value)


def test_masks_of_every_kind(tmp_path):
    hole = np.zeros((6, 8), "uint8")
    hole[2:4, 1:6] = 1
    soft = 255 * hole
    soft[2, 1] = 70
    kinds = [hole, 255 * hole, np.dstack([255 * hole, 0 * hole, 0 * hole]), soft, np.dstack([0 * hole] * 3 + [soft])]
    for mask in kinds:
        Image.fromarray(mask).save(tmp_path / "mask.png")
        np.testing.assert_array_equal(
            read_mask(
                tmp_path / "mask.png",
            ),
            hole == 0,
        )


@pytest.mark.parametrize("kernel", [KERNEL, np.kron(21 * KERNEL, np.ones((2, 2))).round().astype(int)])
@pytest.mark.parametrize(
    "options", [{}, {"index": False}, {"header": False}, {"sep": ";", "decimal": ","}, {"index_label": "row"}]
)
def test_row_and_column_numbers_are_not_weights(tmp_path, kernel, options):
    pd.DataFrame(kernel).to_csv(tmp_path / "kernel.csv", **options)
    np.testing.assert_allclose(read_kernel(tmp_path / "kernel.csv"), kernel / kernel.sum(), atol=1e-6)


@pytest.mark.parametrize("text", ["1,2,3\n2,4,6\n3,6,9", "1 2 3 4 5", "1,2,1,\n2,4,2,\n1,2,1,", "0,1,0\n1,4,1\n0,1,0"])
def test_weights_are_not_taken_for_numbering(tmp_path, text):
    (tmp_path / "kernel.txt").write_text(text)
    expected = np.array([line.replace(",", " ").split() for line in text.splitlines()], float)
    np.testing.assert_allclose(read_kernel(tmp_path / "kernel.txt"), expected / expected.sum(), atol=1e-6)


@pytest.mark.parametrize(
    ("level", "gain", "noise"), [(100, 4000, 0), (100, 4000, 5), (255, -800, 0), (240, -700, 2), (0, 1, 0)]
)
@pytest.mark.filterwarnings("ignore:the kernel")
def test_kernel_background_is_subtracted(tmp_path, level, gain, noise):
    kernel = np.pad(KERNEL, 6)
    measured = level + gain * kernel + noise * np.random.default_rng(0).standard_normal(kernel.shape)
    tifffile.imwrite(tmp_path / "psf.tif", measured)
    assert np.abs(read_kernel(tmp_path / "psf.tif").numpy() - kernel).sum() < (0.08 if noise else 1e-5)


@pytest.mark.parametrize("std", [0.5, 2, 5, 1e9])
@pytest.mark.parametrize("side", [3, 9, 31])
def test_a_kernel_without_background_is_left_alone(std, side):
    kernel = np.exp(-((np.hypot(*np.indices((side, side)) - side // 2) / std) ** 2) / 2)
    np.testing.assert_allclose(read_kernel(kernel), kernel / kernel.sum(), atol=1e-6)


def write_matlab_73(path, first, second):
    with h5py.File(path, "w", userblock_size=512) as file:
        cells = [
            file.create_dataset(f"#refs#/{name}", data=kernel.T).ref for name, kernel in (("a", first), ("b", second))
        ]
        file.create_dataset("psf", data=np.array(cells)[:, None], dtype=h5py.ref_dtype)


@pytest.mark.parametrize("kind", ["npz", "mat", "mat73"])
def test_one_of_several_arrays_is_picked(tmp_path, kind):
    path, cells = tmp_path / f"kernels.{kind[:3]}", np.empty((1, 2), object)
    cells[0] = np.eye(3), KERNEL
    {
        "npz": lambda: np.savez(path, psf_1=np.eye(3), psf_2=KERNEL, count=2),
        "mat": lambda: scipy.io.savemat(path, {"psf": cells, "note": "measured"}),
        "mat73": lambda: write_matlab_73(path, np.eye(3), KERNEL),
    }[kind]()
    with pytest.raises(UserError, match=r"holds psf_1, psf_2; set task\.pick"):
        read_kernel(path)
    for pick in (2, "2", "psf_2"):
        np.testing.assert_allclose(read_kernel(path, pick), KERNEL, atol=1e-6)


def test_the_fields_own_kernel_files(shared):
    for pick in range(1, 9):
        expected = np.load(shared / "kernels" / f"levin09_{pick}.npy")
        np.testing.assert_allclose(read_kernel(shared / "kernels" / "Levin09.mat", pick), expected, atol=1e-6)
    assert read_kernel(shared / "kernels" / "kernels_12.mat", 12).sum() == pytest.approx(1)


def test_a_mask_that_looks_inverted_or_empty_is_refused():
    scratch = np.zeros((60, 80))
    scratch[20:23] = 1
    with pytest.raises(UserError, match=r"95% .*task\.invert_mask"):
        read_mask(1 - scratch)
    assert (read_mask(1 - scratch, invert=True) == read_mask(scratch)).all() and (
        read_mask(1 - scratch, invert=False) == ~read_mask(scratch)
    ).all()
    assert read_mask(np.random.default_rng(0).random((60, 80)) < 0.9).float().mean() < 0.12  # scattered, so plausible
    with pytest.raises(UserError, match="empty"):
        read_mask(0 * scratch)


@pytest.mark.parametrize("share", [0.05, 0.8])
def test_a_photograph_with_holes_is_a_mask(tmp_path, share):
    holes = np.random.default_rng(0).random(PHOTO.shape[:2]) < share
    Image.fromarray(np.dstack([PHOTO, 255 * ~holes]).astype("uint8")).save(tmp_path / "erased.png")
    np.testing.assert_array_equal(read_mask(tmp_path / "erased.png"), ~holes)
