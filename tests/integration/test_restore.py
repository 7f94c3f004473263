import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
import skimage.data
import torch
from helpers import KERNEL, PHOTO, dense_matrix, photographs, restore, round_trip, table
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio as psnr

import acdc_exp
from acdc_exp.core.errors import UserError
from acdc_exp.core.random import BatchGenerator
from acdc_exp.engine import measurement
from acdc_exp.estimation.noise.white import estimate_white_noise_std
from acdc_exp.operators import Identity, PhaseRetrieval
from acdc_exp.operators.unframed import UnframedConvolution, UnframedGaussianBlur
from acdc_exp.solvers.base import State


@pytest.mark.parametrize("kernel_shape", [(3, 4), (5, 5), (1, 2), (9, 11)])
def test_unframed_convolution_against_scipy_and_a_dense_solve(kernel_shape):
    kernel = torch.rand(kernel_shape)
    operator = UnframedConvolution((1, 1, 7, 9), kernel := kernel / kernel.sum())
    x, y = torch.randn(operator.shape), torch.randn(1, 1, 7, 9)
    np.testing.assert_allclose(operator(x)[0, 0], scipy.signal.convolve2d(x[0, 0], kernel, "valid")[:7, :9], atol=1e-5)
    matrix = dense_matrix(operator, operator.shape[1:])
    torch.testing.assert_close(operator.adjoint(y).flatten(), matrix.float().T @ y.flatten())
    expected = torch.linalg.solve(
        matrix.T @ matrix + 0.02 * torch.eye(x.numel()), matrix.T @ y.flatten().double() + 0.02 * x.flatten()
    )
    operator.prox_tolerance = 1e-10
    torch.testing.assert_close(operator.prox(x, y, 0.02, 0 * x).flatten(), expected.float(), atol=2e-3, rtol=0)


def test_unframed_gaussian_is_scipys_inside():
    operator = UnframedGaussianBlur((1, 1, 5, 8), 1.5)
    x = torch.randn(operator.shape)
    np.testing.assert_allclose(operator(x)[0, 0], scipy.ndimage.gaussian_filter(x[0, 0], 1.5)[6:-6, 6:-6], atol=1e-6)


@pytest.mark.parametrize("name", ["in.png", "in.jpg"])
@pytest.mark.parametrize("percent", [0, 10])
def test_deblurring_gains_up_to_the_border(tmp_path, percent, name):
    kernel = np.kron(KERNEL, np.ones((3, 3)))[:, :11]
    np.save(tmp_path / "kernel.npy", kernel)
    blurred = scipy.signal.convolve(PHOTO, kernel[..., None] / kernel.sum(), "valid")
    blurred += 2.55 * percent * np.random.default_rng(0).standard_normal(blurred.shape)
    after = round_trip(tmp_path, blurred, "task=motion_blur", f"task.kernel={tmp_path / 'kernel.npy'}", name=name)
    truth, before, border = PHOTO[4:-4, 5:-5], np.array(Image.open(tmp_path / name)), np.ones(after.shape, bool)
    border[4:-4, 4:-4] = False
    assert psnr(truth, after) > psnr(truth, before) + 3 and psnr(truth[border], after[border]) > psnr(
        truth[border], before[border]
    )


@pytest.mark.parametrize("factor", [2, 3])
def test_super_resolution_beats_lanczos(tmp_path, factor):
    small = Image.fromarray(PHOTO).resize((120 // factor, 96 // factor))
    after = round_trip(tmp_path, np.array(small), "task=sr", f"task.factor={factor}")
    assert psnr(PHOTO, after) > psnr(PHOTO, np.array(small.resize((120, 96), Image.Resampling.LANCZOS))) + 0.5
    assert (tmp_path / "out" / "compared" / "in.png").is_file()


def test_inpainting_fills_the_hole_and_spares_the_rest(tmp_path):
    hole = np.zeros((96, 120), bool)
    hole[40:44] = True
    Image.fromarray(hole).save(tmp_path / "mask.png")
    after = round_trip(
        tmp_path, np.where(hole[..., None], 255, PHOTO), "task=inpaint_box", f"task.mask={tmp_path / 'mask.png'}"
    )
    assert psnr(PHOTO[hole], after[hole]) > 20 and psnr(PHOTO[~hole], after[~hole]) > 38


def test_the_noise_level_is_estimated_and_the_fit_reported(tmp_path):
    noisy = 64 + PHOTO / 2 + 12.75 * np.random.default_rng(0).standard_normal(PHOTO.shape)
    round_trip(tmp_path, noisy, "task=denoise")
    (row,) = table(tmp_path / "out" / "metrics.csv")
    assert float(row["noise_std"]) == pytest.approx(0.1, rel=0.08) and float(row["residual"]) == pytest.approx(
        0.1, rel=0.15
    )


@pytest.mark.parametrize("missing", [0, 0.7])
def test_noise_is_estimated_from_known_pixels_only(missing):
    known = torch.rand(128, 128) >= missing
    y = known * (torch.linspace(-0.5, 0.5, 128) + 0.05 * torch.randn(3, 128, 128))
    assert estimate_white_noise_std([y], [known]) == pytest.approx(0.05, rel=0.1)


@pytest.mark.parametrize(
    "overrides", [["task=sr", "task.factor=2"], ["task=gaussian_blur", "task.std=1"], ["task=hdr"]]
)
def test_tiles_leave_no_seam(tmp_path, monkeypatch, overrides):
    wide = scipy.ndimage.gaussian_filter(skimage.data.coffee()[200:232, :480], (1, 1, 0))
    whole = round_trip(tmp_path, wide, *overrides).astype(float)
    monkeypatch.setattr(measurement, "TILE_SIZE", 64)
    (tmp_path / "out").rename(tmp_path / "whole")
    difference = np.abs(round_trip(tmp_path, wide, *overrides) - whole).mean((0, 2))
    middle = len(difference) // 2
    assert (
        0
        < difference[middle - 4 : middle + 4].mean()
        < 2 * scipy.ndimage.uniform_filter1d(difference, 120)[middle] + 0.5
    )


@pytest.mark.parametrize("task", ["sr", "gaussian_blur", "motion_blur", "saturated_blur", "hdr", "denoise"])
@pytest.mark.parametrize("size", [(1, 1), (2, 7)])
def test_tiny_images_are_restored(tmp_path, task, size):
    np.save(tmp_path / "kernel.npy", KERNEL)
    kernel = [f"task.kernel={tmp_path / 'kernel.npy'}"] if task in ("motion_blur", "saturated_blur") else []
    after = round_trip(tmp_path, np.full((*size, 3), [110, 120, 130]), f"task={task}", *kernel)
    assert after.shape[:2] == tuple(side * (4 if task == "sr" else 1) for side in size)
    # Half the light is 2^(−1/2.4) of the level, give or take sRGB's offset.
    expected = [79, 86, 94] if task == "saturated_blur" else [110, 120, 130]
    assert np.abs(after - np.array(expected)).max() < 12


def test_a_raw_array_serves_for_phase_retrieval(tmp_path):
    x = photographs(14, 18)[:1]
    np.save(tmp_path / "modulus.npy", PhaseRetrieval(x.shape)(x)[0].numpy())
    out = restore(tmp_path / "modulus.npy", tmp_path / "out", "task=phase_retrieval", "budget=0.1", "schedule.starts=2")
    assert Image.open(out / "restored" / "modulus.png").size == (18, 14)


def test_files_restored_one_by_one_share_a_directory(tmp_path):
    for name in ("a.png", "a.jpg"):
        Image.fromarray(PHOTO[:8, :8]).save(tmp_path / name)
        out = restore(tmp_path / name, tmp_path / "out", "task=denoise")
    assert sorted(file.name for file in (out / "restored").iterdir()) == ["a.jpg.png", "a.png"]
    assert len(table(out / "metrics.csv")) == 2


def test_several_phase_retrievals_are_aligned_before_they_are_averaged(tmp_path):
    x = photographs(16, 16)[:1]
    endings = iter([x, x.flip(2, 3)])
    result = acdc_exp.solve(
        PhaseRetrieval(x.shape)(x),
        PhaseRetrieval(x.shape),
        0.01,
        runs=2,
        baseline=lambda *_: [State(next(endings), 1, {})],
    )
    assert torch.equal(result.image, result.chosen) and result.spread.max() == 0
    np.save(tmp_path / "modulus.npy", PhaseRetrieval(x.shape)(x)[0].numpy())
    out = restore(
        tmp_path / "modulus.npy", tmp_path / "out", "task=phase_retrieval", "budget=0.05", "runs=2", "schedule.starts=0"
    )
    assert np.load(out / "spread" / "modulus.npy").shape == (3, 16, 16) and list(out.glob("restored/chosen/modulus.*"))


def test_user_task_receives_noise_std(tmp_path):
    after = round_trip(
        tmp_path,
        PHOTO[:16, :16],
        "task=denoise",
        "task._target_=helpers.build_noise_dependent_operator",
        "task.noise_std=0.07",
    )
    assert psnr(PHOTO[:16, :16], after) > 28


@pytest.mark.parametrize(
    ("key", "cause"), [("task.angles=7", "has 10"), ("task.angles=[0,4,8]", "task.angles"), ("+task.typo=1", "typo")]
)
def test_invalid_task_keys_are_rejected(tmp_path, key, cause):
    np.save(tmp_path / "sinogram.npy", np.zeros((10, 20)))
    with pytest.raises(UserError, match=cause):
        restore(tmp_path / "sinogram.npy", tmp_path / "out", "task=ct", key)


def test_inpainting_rejects_a_mask_of_another_size():
    with pytest.raises(UserError, match="mask is 8×6 but the image is 6×8"):
        acdc_exp.restore_image(PHOTO[:8, :6], "inpaint_box", mask=np.eye(6, 8))


def test_quality_denoising_gains_from_nl_ridge_on_a_repeating_pattern():
    truth = (0.5 * BatchGenerator([7]).like(torch.empty(1, 1, 5, 4))).clamp(-1, 1).repeat(1, 1, 13, 16)
    y = truth + 0.1 * torch.randn_like(truth)
    with_patches, without = (
        (acdc_exp.restore(y, Identity(), 0.1, schedule="quality", settings=settings) - truth).square().mean()
        for settings in ({}, {"schedule.similar": 0})
    )
    assert 10 * (without / with_patches).log10() > 0.3
