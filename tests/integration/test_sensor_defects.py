"""Missing samples, outliers, banding and high dynamic range, with nothing given but the task."""

import numpy as np
import pytest
import scipy.ndimage
import skimage.data
import tifffile
import torch
from helpers import restore, run, table
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio as psnr

import acdc_exp
from acdc_exp import UserError, restore_image
from acdc_exp.operators import GaussianBlur
from acdc_exp.operators.psf import sample_motion_kernel
from acdc_exp.pipeline import volumes

SCENE = np.array(Image.fromarray(skimage.data.chelsea()).reduce(2))[20:116, 50:146] / 255
GREY = SCENE[..., 1]
TASKS = {"denoise": {}, "gaussian_blur": {"std": 1.2}, "sr": {"factor": 2}}


def simulate(task, truth, rng):
    clean = scipy.ndimage.gaussian_filter(truth, 1.2, axes=(0, 1)) if task == "gaussian_blur" else truth
    clean = np.array(Image.fromarray(clean.astype("float32")).resize((48, 48))) if task == "sr" else clean
    return (clean + 0.02 * rng.standard_normal(clean.shape)).astype("float32")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("task", TASKS)
def test_extreme_and_missing_pixels_hardly_change_the_rest(task, rng):
    clean = 300 * simulate(task, GREY, rng)
    damaged = clean.copy()
    damaged[5:7, 9:11], damaged[30, 3], damaged[40, 40] = -9999, 1e4, np.inf
    damaged[rng.random(clean.shape) < 0.01] = np.nan
    expected, result = (restore_image(image, task, **TASKS[task]) / 300 for image in (clean, damaged))
    upsampled = np.kron(damaged, np.ones(2 * [len(result) // len(damaged)]))
    is_missing = ~np.isfinite(upsampled) | (upsampled == -9999)
    np.testing.assert_allclose(300 * result[is_missing], upsampled[is_missing], rtol=1e-6)
    scores = [psnr(GREY[~is_missing], image[~is_missing].astype(float), data_range=1) for image in (expected, result)]
    assert scores[1] > scores[0] - 0.3


def test_inpainting_fills_nan_and_keeps_the_rest(rng):
    image = np.where(rng.random(GREY.shape) < 0.2, np.nan, GREY)
    result = restore_image(image, "inpaint_random")
    assert np.array_equal(result[~np.isnan(image)], GREY[~np.isnan(image)]) and psnr(GREY, result, data_range=1) > 35


def test_a_page_of_nan_comes_back():
    assert np.isnan(restore_image(np.full((20, 20), np.nan), "denoise")).all()


def test_solve_takes_nan_as_missing_and_rejects_outliers():
    x = torch.from_numpy(2 * SCENE - 1).float().permute(2, 0, 1)[None]
    blur = GaussianBlur(x.shape, 1.2, 9)
    y, draws = blur(x) + 0.04 * torch.randn_like(x), torch.rand_like(x)
    damaged = y.masked_fill(draws < 0.03, torch.nan).masked_fill(draws > 0.99, 1)
    errors = [(acdc_exp.restore(each, blur) - x).square().mean() for each in (y, damaged)]
    assert errors[1] < 1.07 * errors[0]


def test_outliers_and_banding_are_removed_and_reported(tmp_path, rng, capsys):
    noisy = simulate("denoise", SCENE, rng) + 0.04 * rng.standard_normal((1, 96, 1))
    noisy[rng.random(GREY.shape) < 0.02] = 1
    Image.fromarray((255 * noisy.clip(0, 1)).round().astype("uint8")).save(tmp_path / "a.png")
    out = restore(tmp_path / "a.png", tmp_path / "out", "task=denoise")
    (row,) = table(out / "metrics.csv")
    assert float(row["outliers"]) == pytest.approx(0.02, rel=0.25) and "row_banding_255" not in row
    assert float(row["column_banding_255"]) == pytest.approx(10, rel=0.3) and "outliers" in capsys.readouterr().out
    assert psnr(SCENE, np.array(Image.open(out / "restored" / "a.png")) / 255) > 31
    assert "outliers" not in restore_image(noisy, "denoise", defects=False, details=True)[1].found


def test_eval_simulates_impulse_noise(photos, tmp_path):
    overrides = "task=denoise", "task.impulse=0.05", "dataset.size=64"
    robust, plain = (
        table(run(photos, tmp_path / value, *overrides, f"task.defects={value}") / "metrics.csv")
        for value in ("null", "false")
    )
    assert all(float(a["psnr"]) > float(b["psnr"]) + 4 for a, b in zip(robust, plain, strict=True))


def test_each_channel_of_scientific_data_gets_its_own_range(rng):
    peaks = np.array([3000, 200, 30])
    counts = (100 + rng.poisson(peaks * SCENE)).astype("uint16")
    errors = [(image - (100 + peaks * SCENE)).std((0, 1)) for image in (counts, restore_image(counts, "denoise"))]
    assert (errors[1] < errors[0] * [1.02, 0.75, 0.45]).all()


def test_stars_keep_their_flux_and_the_sky_is_denoised(rng):
    points, fluxes = np.zeros((96, 96)), np.geomspace(2e3, 1e6, 9)
    points[16::32, 16::32] = fluxes.reshape(3, 3)
    sharp = 300 + scipy.ndimage.gaussian_filter(points, 0.7)
    image = rng.poisson(scipy.ndimage.gaussian_filter(sharp, 1.5)).astype("float32")
    result = restore_image(image, "gaussian_blur", std=1.5)
    measured = np.roll(result - 300, (-11, -11), (0, 1)).reshape(3, 32, 3, 32)[:, :11, :, :11].sum((1, 3)).ravel()
    assert (np.abs(measured / fluxes - 1) < np.where(fluxes > 1e5, 0.02, 0.15)).all()
    assert result.max() > 0.8 * sharp.max()
    denoised = restore_image(image, "denoise")
    assert denoised.max() == pytest.approx(image.max(), rel=0.005) and denoised[:8].std() < 0.25 * image[:8].std()


@pytest.mark.parametrize(("gamma", "peak"), [(2.2, 6), (1, 8)])
def test_clipped_lights_are_deblurred(gamma, peak, rng):
    kernel, light = sample_motion_kernel(15, 0.6, rng), (0.4 * SCENE) ** gamma
    light[20::28, 20::28] = peak**gamma
    light = scipy.ndimage.maximum_filter(light, 3, axes=(0, 1))
    blurred = scipy.ndimage.convolve(light, kernel[..., None]).clip(0, 1) ** (1 / gamma)
    image = (255 * blurred + 2 * rng.standard_normal(blurred.shape)).round().clip(0, 255).astype("uint8")
    truth, result = light.clip(0, 1) ** (1 / gamma), restore_image(image, "motion_blur", kernel=kernel)
    assert psnr(truth, result / 255) > psnr(truth, image / 255) + 7


def test_residual_is_that_of_the_saved_image(rng):
    image = simulate("gaussian_blur", GREY, rng)
    saved, result = restore_image(image, "gaussian_blur", std=4, defects=False, details=True)
    expected = 2 * (scipy.ndimage.gaussian_filter(saved, 4) - image)[13:-13, 13:-13]
    assert result.doubt and result.residual[0] == pytest.approx(np.sqrt(np.mean(expected**2)), rel=0.05)


def make_psf(step):
    offsets = np.indices((2 * int(3 / step) + 1, 7, 7)) - np.reshape([int(3 / step), 3, 3], (3, 1, 1, 1))
    psf = np.exp(-((offsets[0] * step / 1.3) ** 2 + offsets[1] ** 2 + offsets[2] ** 2) / 2)
    return (psf / psf.sum()).astype("float32")


def test_a_z_stack_is_deconvolved_in_blocks_with_the_voxel_size(tmp_path, rng, monkeypatch):
    truth = 5 + 4000 * scipy.ndimage.gaussian_filter(1.0 * (rng.random((12, 24, 48)) < 0.004), 0.7)
    stack = rng.poisson(scipy.ndimage.convolve(truth, make_psf(1))).astype("uint16")
    for name, values, spacing in (("stack", stack, 0.4), ("psf", make_psf(0.5), 0.2)):
        metadata = {"axes": "ZYX", "spacing": spacing, "unit": "um"}
        tifffile.imwrite(tmp_path / f"{name}.tif", values, imagej=True, resolution=(10, 10), metadata=metadata)
    classical = restore_image(stack, "gaussian_blur", kernel=make_psf(1), baseline="richardson_lucy", channel_axis=None)
    monkeypatch.setattr(volumes, "SLAB_DEPTH", 6)
    monkeypatch.setattr(volumes, "BLOCK_SIZE", 24)
    out = restore(tmp_path / "stack.tif", tmp_path / "out", "task=gaussian_blur", f"task.kernel={tmp_path / 'psf.tif'}")
    result = tifffile.imread(out / "restored" / "stack.tif")
    before, baseline, ours = (psnr(truth, x.astype(float), data_range=truth.max()) for x in (stack, classical, result))
    assert ours > baseline > before + 2 and result.sum() == pytest.approx(truth.sum(), rel=0.03)


def test_a_3d_kernel_needs_a_z_stack():
    with pytest.raises(UserError, match=r"task\.kernel has 7 pages, but the input has 1"):
        restore_image(GREY, "gaussian_blur", kernel=make_psf(1))


def test_a_psf_that_is_too_wide_is_corrected_unless_that_is_turned_off(rng):
    truth = np.array(Image.fromarray(skimage.data.astronaut()).reduce(2))[:144, 48:192, 1] / 255
    image = scipy.ndimage.gaussian_filter(truth, 1.5) + 0.005 * rng.standard_normal(truth.shape)
    with pytest.warns(UserWarning, match="narrower PSF"):
        restored, result = restore_image(image, "gaussian_blur", std=2.2, details=True)
    assert result.found["blur_std"] == pytest.approx(1.5, abs=0.25) and psnr(truth, restored) > psnr(truth, image) + 2
    assert restore_image(image, "gaussian_blur", std=2.2, defects=False, details=True)[1].kernel is None
