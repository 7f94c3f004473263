"""With nothing given but the task: noise and models as they really are."""

import io

import numpy as np
import pytest
import scipy.ndimage
import skimage.data
import torch
from helpers import restore, table
from PIL import Image, ImageDraw
from skimage.metrics import peak_signal_noise_ratio as psnr

from acdc_exp import UserError, load_prior, restore_image
from acdc_exp.core.random import BatchGenerator
from acdc_exp.estimation.noise.estimate import estimate_noise
from acdc_exp.likelihoods import ColouredGaussian
from acdc_exp.operators.psf import sample_motion_kernel
from acdc_exp.pipeline import restore as pipeline
from acdc_exp.pipeline import validation
from acdc_exp.priors.condition import Condition
from acdc_exp.priors.wrappers import wrap_prior

SCENES = {
    "face": np.array(Image.fromarray(skimage.data.astronaut()).reduce(2))[:144, 48:192],
    "cup": np.array(Image.fromarray(skimage.data.coffee()).reduce(2))[20:164, 70:214],
}
scenes = pytest.mark.parametrize("truth", SCENES.values(), ids=SCENES)


def rounded(pixels):
    return np.round(pixels).clip(0, 255).astype("uint8")


def grain(shape, blur=0):
    noise = scipy.ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(shape), (blur, blur, 0))
    return noise / noise.std()


def blurred(truth, std):
    return scipy.ndimage.gaussian_filter(truth.astype(float), (std, std, 0))


def framed(pixels):
    picture = Image.fromarray(np.pad(rounded(pixels), ((32, 32), (0, 0), (0, 0)), constant_values=40))
    ImageDraw.Draw(picture).text((8, 8), "Figure 1: a caption", "white")
    return np.array(picture)


@scenes
def test_noise_estimate_ignores_letterbox_and_caption(truth):
    given = framed(truth + 13 * grain(truth.shape))
    found, told = (restore_image(given, "denoise", **level)[32:-32] for level in ({}, {"noise_255": 13}))
    assert psnr(truth, found) > psnr(truth, told) - 0.3


@scenes
@pytest.mark.parametrize("turns", [0, 1])
def test_deblurring_excludes_and_keeps_the_letterbox(truth, turns):
    given = np.rot90(framed(blurred(truth, 1.5) + 6 * grain(truth.shape)), turns)
    inside = np.s_[:, 32:-32] if turns else np.s_[32:-32]
    expected = given.copy()
    expected[inside] = restore_image(given[inside], "gaussian_blur", std=1.5)
    np.testing.assert_array_equal(restore_image(given, "gaussian_blur", std=1.5), expected)
    assert psnr(np.rot90(truth, turns), expected[inside]) > psnr(np.rot90(truth, turns), given[inside]) + 2


@scenes
@pytest.mark.parametrize("kind", ["coloured", "uneven", "photons"])
def test_estimated_noise_matches_the_best_configured_level(truth, kind):
    noise = {
        "coloured": 10 * grain(truth.shape, 0.8),
        "uneven": np.linspace(2, 25, 144)[:, None] * grain(truth.shape),
        "photons": np.random.default_rng(0).poisson(truth / 3) * 3.0 - truth,
    }
    given = rounded(truth + noise[kind])
    best = max(psnr(truth, restore_image(given, "denoise", noise_255=level)) for level in (10, 14, 19, 26))
    assert psnr(truth, restore_image(given, "denoise")) > best - 0.15


@scenes
@pytest.mark.parametrize("level", [5, 25])
def test_white_noise_estimate_is_accurate(truth, level):
    given = (0.2 + truth / 425 + level / 255 * grain(truth.shape)).astype("float32") * 2 - 1
    pixels = torch.from_numpy(given).permute(2, 0, 1)
    assert 127.5 * estimate_noise([pixels], [None]).noise.level == pytest.approx(level, rel=0.08)


@scenes
def test_a_clean_photograph_is_left_alone(truth):
    assert psnr(truth, restore_image(truth, "denoise")) > 45


def test_noise_estimate_ignores_texture_in_a_thumbnail():
    truth = rounded(np.array(Image.fromarray(skimage.data.grass()).reduce(4))[:96, :96, None] / 2 + 50)
    given = rounded(truth + 2 * grain(truth.shape))
    assert psnr(truth, restore_image(given, "denoise")) > psnr(truth, given) - 0.1


@scenes
def test_eight_bits_are_never_free_of_noise(truth):
    given = rounded(blurred(truth, 1.5) + grain(truth.shape))
    assert psnr(truth, restore_image(given, "gaussian_blur", std=1.5, noise_std=0)) > psnr(truth, given) + 2


@scenes
@pytest.mark.parametrize("kind", ["BICUBIC", "BOX", "BILINEAR", "LANCZOS", "NEAREST", "JPEG", "WEBP", "thumbnail"])
def test_super_resolution_is_not_below_lanczos(truth, kind):
    truth, factor = (truth[::4, ::4][:32, :32], 4) if kind == "thumbnail" else (truth, 2)
    small = Image.fromarray(truth).resize(2 * [len(truth) // factor], getattr(Image.Resampling, kind, None))
    if kind in ("JPEG", "WEBP"):
        small.save(file := io.BytesIO(), kind, quality=70)
        small = Image.open(file)
    lanczos = np.array(small.resize(truth.shape[:2], Image.Resampling.LANCZOS))
    assert psnr(truth, restore_image(np.array(small), "sr", factor=factor)) > psnr(truth, lanczos)


def test_a_drawing_gets_no_halo():
    pen = ImageDraw.Draw(drawing := Image.new("RGB", (64, 48), "white"))
    pen.rectangle((12, 10, 50, 36), outline="black")
    near = scipy.ndimage.binary_dilation(np.array(drawing.resize((128, 96), 0))[..., 0] == 0, iterations=5)
    assert restore_image(np.array(drawing), "sr", factor=2)[~near].min() >= 251


@scenes
def test_a_wrong_blur_is_named_and_does_no_harm(truth, tmp_path, capsys):
    Image.fromarray(given := rounded(blurred(truth, 1.2) + grain(truth.shape))).save(tmp_path / "in.png")
    out = restore(tmp_path / "in.png", tmp_path / "out", "task=gaussian_blur", "task.std=3", "task.defects=false")
    (row,) = table(out / "metrics.csv")
    assert row["status"] == "mismatch" and "does not describe this image" in capsys.readouterr().err
    assert psnr(truth, np.array(Image.open(out / "restored" / "in.png"))) > psnr(truth, given) - 0.1
    assert float(row["noise_255"]) == pytest.approx(127.5 * float(row["noise_std"]), rel=1e-3)


def test_a_level_of_255_is_not_taken_for_one_of_2():
    with pytest.raises(UserError, match=r"task\.noise_255=25"):
        restore_image(SCENES["cup"], "denoise", noise_std=25)


@pytest.mark.parametrize(
    ("name", "task", "keys", "gain"),
    [
        ("framed", "denoise", {}, 2.7),
        ("correlated", "denoise", {}, 0.8),
        ("varying", "denoise", {}, 3.8),
        ("framed_blur", "gaussian_blur", {"std": 1.5}, 1),
        ("soft", "gaussian_blur", {"std": 1.5, "noise_std": 0}, 1),
        *((name, "sr", {"factor": 2}, 0) for name in ("nearest", "box", "was_jpeg")),
        ("thumbnail", "sr", {"factor": 4}, -0.05),
    ],
)
def test_reported_images_improve(shared, name, task, keys, gain):
    given, truth = (Image.open(shared / "failing" / folder / f"{name}.png") for folder in ("", "truth"))
    before = np.array(given.resize(truth.size, Image.Resampling.LANCZOS))
    after = restore_image(np.array(given), task, **keys)
    assert psnr(np.array(truth), after) > psnr(np.array(truth), before) + gain


def test_a_soft_scene_with_bright_lines_is_not_taken_for_ringing():
    truth = np.array(Image.fromarray(skimage.data.coffee()).resize((900, 600)))[60:316, 220:476]
    _, result = restore_image(rounded(blurred(truth, 2) + 2 * grain(truth.shape)), "gaussian_blur", std=2, details=True)
    assert result.doubt is None and result.cost["nfe"] == 4


def test_noise_in_one_corner_is_not_sharpened_into_a_pattern():
    truth = np.broadcast_to(np.linspace(80, 120, 96)[:, None, None], (96, 96, 1))
    given = rounded(truth + np.where(np.arange(96) < 72, 1.5, 5)[:, None] * grain(truth.shape))
    found = restore_image(given, "gaussian_blur", std=1.3, noise_255=2.5)
    assert psnr(rounded(truth), found) > psnr(rounded(truth), given)


def test_multiscale_prior_removes_more_low_frequency_noise():
    truth, prior = torch.from_numpy(SCENES["cup"] / 127.5 - 1).float().permute(2, 0, 1)[None], load_prior()
    noise = ColouredGaussian(0.06, 2.0)
    given = noise.sample(truth, BatchGenerator([0]))
    condition = Condition(noise_spectrum=noise.get_band_stds()[None], noise_gain=torch.ones_like(given))
    single_scale, multiscale = (
        prior.denoise_conditioned(given, 1.0, condition),
        wrap_prior(prior)(given, 1.0, condition),
    )
    assert (multiscale - truth).std() < (single_scale - truth).std()
    assert torch.allclose(wrap_prior(lambda x, sigma: x)(given, 1.0, condition), given, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_deblurring_does_not_amplify_low_frequency_noise(seed):
    truth = np.broadcast_to(np.linspace(80, 120, 96)[:, None, None], (96, 96, 1))
    given = rounded(truth + 8 * grain(truth.shape, 1.2))
    kernel = sample_motion_kernel(15, 0.7, np.random.default_rng(seed))
    found = restore_image(given, "motion_blur", kernel=kernel, noise_255=6)
    assert psnr(rounded(truth), found) > psnr(rounded(truth), given)


def test_stripes_are_not_taken_for_ringing():
    stripes = 45 * np.sign(np.sin(np.add.outer(np.arange(144) / 9, np.arange(144) / 1.3)))[..., None]
    truth = rounded(SCENES["face"] / 2 + 64 + stripes * (np.arange(144) > 70)[:, None, None])
    given = rounded(blurred(truth, 2) + grain(truth.shape))
    found, result = restore_image(given, "gaussian_blur", std=2, details=True)
    assert result.doubt is None and psnr(truth, found) > psnr(truth, given) + 3


@pytest.mark.parametrize("seed", range(2))
def test_validation_accepts_a_large_correct_update(seed):
    truth, kernel = skimage.data.gravel()[:144, :144, None], sample_motion_kernel(25, 0.7, np.random.default_rng(seed))
    given = rounded(scipy.ndimage.convolve(truth.astype(float), kernel[..., None]) + 2 * grain(truth.shape))
    _, result = restore_image(given, "motion_blur", kernel=kernel, details=True)
    assert result.doubt is None and 127.5 * result.noise_std < 4.5


@pytest.mark.parametrize("std, is_right", [(1.2, True), (2.1, False)])
def test_validation_retries_a_large_image_only_if_its_patch_fails(monkeypatch, std, is_right):
    monkeypatch.setattr(validation, "VALIDATION_PATCH_SIZE", 96)
    monkeypatch.setattr(validation, "MIN_PROBED_PIXELS", 2 * 96**2)
    monkeypatch.setattr(validation.ArtifactMetrics, "is_large_update", lambda *arguments: True)
    sides, solve = [], pipeline.solve_in_tiles
    monkeypatch.setattr(
        pipeline, "solve_in_tiles", lambda *given, **more: sides.append(given[1].y.shape[2]) or solve(*given, **more)
    )
    given = rounded(blurred(SCENES["face"], 1.2) + 3 * grain(SCENES["face"].shape))
    _, result = restore_image(given, "gaussian_blur", std=std, defects=False, details=True)
    assert sides == [144, 96] if is_right else sides.count(144) > 1
    assert result.cost["nfe"] == 4 * len(sides)
