"""The Python API with other input types, channel layouts and global PyTorch settings."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import KERNEL, PHOTO, gaussian_prior, photographs
from PIL import Image

from acdc_exp import UserError, restore, restore_image, solve
from acdc_exp.core.tensors import join_complex, psnr, split_complex
from acdc_exp.core.torch_state import use_default_dtype
from acdc_exp.data.files.arrays import wrap_array
from acdc_exp.likelihoods import ColouredGaussian
from acdc_exp.operators import GaussianBlur, Identity
from acdc_exp.operators.mri import simulate_coil_maps, to_images, to_kspace
from acdc_exp.operators.unframed import UnframedConvolution

CROP = PHOTO[40:64, 40:64]
QUICK = {"noise_std": 0.05, "budget": 0.25}


def add_noise(image, std=15):
    return (image + std * np.random.default_rng(0).standard_normal(image.shape)).round().clip(0, 255).astype("uint8")


def get_rmse(image, expected):
    return np.sqrt(np.mean((image - expected.astype(float)) ** 2))


@pytest.mark.parametrize(
    ("mode", "expected_mode"), [("P", "RGB"), ("CMYK", "RGB"), ("YCbCr", "RGB"), ("PA", "RGBA"), ("L", "L")]
)
def test_restore_image_converts_pil_modes(mode, expected_mode):
    image = Image.fromarray(CROP).convert("P").convert(mode)
    result = restore_image(image, "denoise", noise_std=0, baseline="first_guess")
    np.testing.assert_array_equal(result, image.convert(expected_mode))


def test_restore_image_keeps_the_alpha_of_a_pil_image():
    pixels = np.dstack([CROP, add_noise(CROP[..., 0])])
    for image, options in ((Image.fromarray(pixels), {}), (pixels, {"alpha": True})):
        np.testing.assert_array_equal(restore_image(image, "denoise", **QUICK, **options)[..., 3], pixels[..., 3])


@pytest.mark.parametrize("bands", [2, 4])
def test_restore_image_denoises_the_last_band(bands):
    clean = np.dstack([CROP[..., : bands - 1], CROP[..., 0]]).astype(float)
    clean[:6] = 255  # saturated pixels are no evidence of alpha
    noisy = add_noise(clean)
    result = restore_image(noisy, "denoise", noise_255=15)
    assert get_rmse(result[6:, :, -1], clean[6:, :, -1]) < 0.7 * get_rmse(noisy[6:, :, -1], clean[6:, :, -1])


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        ((6, 8, 20), {}, (12, 16, 20)),
        ((6, 8, 20), {"channel_axis": None}, (6, 16, 40)),
        ((2, 8, 5), {"channel_axis": 0}, (2, 16, 10)),
        ((8, 2, 5), {"channel_axis": 1}, (16, 2, 10)),
        ((3, 8, 5), {"channel_axis": -1}, (6, 16, 5)),
    ],
)
def test_restore_image_enlarges_only_spatial_axes(shape, options, expected):
    axis = [old == new for old, new in zip(shape, expected, strict=True)].index(True)
    levels = np.expand_dims(10 * np.arange(shape[axis], dtype="uint8"), tuple({0, 1, 2} - {axis}))
    result = restore_image(np.broadcast_to(levels, shape), "sr", factor=2, baseline="first_guess", **options)
    np.testing.assert_array_equal(result, np.broadcast_to(levels, expected))


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((48, 56, 31), -1),
        ((145, 145, 200), -1),
        ((610, 340, 103), -1),
        ((6, 48, 48), None),
        ((500, 480, 640), None),
        ((64, 64, 64), None),
        ((4, 14, 600), None),
        ((3, 48, 56), -3),
    ],
)
def test_stored_array_detects_the_channel_axis(shape, expected):
    assert wrap_array(lambda: np.broadcast_to(np.uint8(0), shape), "a").series[0].sample_axis == expected


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (CROP, {"channel_axis": 3}, r"channel_axis=3 does not fit .* \(24, 24, 3\)"),
        (CROP, {"channel_axis": "last"}, "channel_axis.* is not valid"),
        (CROP[..., 0], {"alpha": True}, "alpha=True needs"),
        ("a.png", {"channel_axis": 0}, "given as an array"),
        ([[1, 2], [3]], {}, "not a rectangular array"),
        (None, {}, "has shape"),
    ],
)
def test_restore_image_rejects_bad_layouts(image, options, cause):
    with pytest.raises(UserError, match=cause):
        restore_image(image, "denoise", **options)


def test_restore_image_accepts_tensors_and_lists():
    image = CROP / 255
    expected = restore_image(image, "motion_blur", kernel=KERNEL, **QUICK)
    for convert in (np.ndarray.tolist, partial(torch.tensor, requires_grad=True)):
        result = restore_image(convert(image), "motion_blur", kernel=convert(KERNEL), **QUICK)
        np.testing.assert_array_equal(result, expected)


def test_restore_image_accepts_masks_of_any_type():
    mask = np.zeros((24, 24), bool)
    mask[5:9, 3:15] = True
    expected = restore_image(CROP, "inpaint_box", mask=mask, **QUICK)
    palette = Image.fromarray((~mask).astype("uint8"))
    palette.putpalette([255, 255, 255, 0, 0, 0])  # index 0 is white
    for given in (mask.tolist(), torch.from_numpy(mask)[None, None], Image.fromarray(mask), palette):
        np.testing.assert_array_equal(restore_image(CROP, "inpaint_box", mask=given, **QUICK), expected)


def run_entry_points():
    """Every tensor, operator and module is created under the caller's settings."""
    x = torch.from_numpy(CROP[:12, :12] / 127.5 - 1).to(torch.get_default_dtype()).permute(2, 0, 1)[None]
    blur, weights, gains = GaussianBlur(x.shape, 0.9, 5), torch.ones(3, 1, 3, 3) / 9, torch.full((12, 12), 0.8)
    return [
        restore(blur(x), blur, **QUICK),
        restore(x, UnframedConvolution(x.shape, torch.eye(3) / 3), **QUICK),
        restore(x, lambda x: F.conv2d(x, weights, padding=1, groups=3), **QUICK),
        restore(x / 2, lambda x: torch.tanh(gains * x), 0.05, budget=0.1),
        restore(x, Identity(), prior=ShrinkagePrior(), **QUICK),
        torch.from_numpy(restore_image(add_noise(CROP), "denoise")).float() / 255,
    ]


class ShrinkagePrior(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.eye(3)[..., None, None])

    def forward(self, x, sigma):
        return F.conv2d(x, self.weight) / (1 + sigma**2)


@pytest.fixture(scope="module")
def reference_results():
    return run_entry_points()


@pytest.mark.parametrize(
    "context",
    [torch.inference_mode, partial(torch.autocast, "cpu", torch.bfloat16), partial(use_default_dtype, torch.float64)],
)
def test_api_ignores_global_torch_settings(context, reference_results):
    def get_state():
        return torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu"), torch.get_default_dtype()

    with context():
        state, results = get_state(), run_entry_points()
        assert get_state() == state
    for result, expected in zip(results, reference_results, strict=True):
        assert result.dtype == torch.float32 and psnr(result, expected).min() > 45


def test_operator_cache_is_usable_after_inference_mode():
    with torch.inference_mode():
        GaussianBlur((1, 1, 7, 7), 0.77, 5)
    x = torch.ones(1, 1, 7, 7, requires_grad=True)
    GaussianBlur(x.shape, 0.77, 5)(x).sum().backward()
    assert x.grad.sum().item() == pytest.approx(49)


@pytest.mark.parametrize("channels", [2, 4, 5])
def test_solve_estimates_noise_for_any_channel_count(channels):
    truth = photographs(32, 32).flatten(0, 1)[None, :channels]
    result = solve(truth + 0.2 * torch.randn_like(truth), Identity(), prior=gaussian_prior())
    assert result.image.shape == truth.shape and result.noise_std == pytest.approx(0.2, rel=0.2)


class LinearPhysics:
    """The adapter recognises deepinv's base classes by name."""


class MRIMixin:
    pass


class MultiCoilMRI(MRIMixin, LinearPhysics):
    """deepinv's layout: x is (B, 2, H, W) and y is (B, 2, coils, H, W)."""

    def __init__(self, maps, mask):
        self.maps, self.mask = maps, mask

    def A(self, x):
        return torch.view_as_real(self.mask * to_kspace(self.maps * join_complex(x))).movedim(-1, 1)

    def A_adjoint(self, y):
        return split_complex((self.maps.conj() * to_images(self.mask * torch.complex(y[:, 0], y[:, 1]))).sum(1, True))


def test_solve_treats_deepinv_mri_as_complex():
    magnitude = (photographs(32, 32)[:1, :1] + 1) / 2
    truth = torch.cat([0.8 * magnitude, 0.3 * magnitude], 1)
    physics = MultiCoilMRI(
        simulate_coil_maps(4, 32, 32), (torch.arange(32) % 3 == 0) | ((torch.arange(32) - 16).abs() < 3)
    )
    y = physics.A(truth)
    result = restore(y + 0.01 * physics.mask * torch.randn_like(y), physics, 0.01)
    assert result.shape == truth.shape and psnr(result, truth) > psnr(physics.A_adjoint(y), truth) + 3


@pytest.mark.parametrize("noise", [0.1, ColouredGaussian(0.1, 1.0)], ids=["white", "correlated"])
@pytest.mark.parametrize("channel_count", [2, 4, 5])
def test_solve_denoises_each_of_any_number_of_channels_as_a_grey_image(channel_count, noise):
    y = photographs().flatten(0, 1)[None, :channel_count] + 0.1 * torch.randn(1, channel_count, 24, 24)
    actual, expected = (restore(x, Identity(), noise, precision="fp32") for x in (y, y.transpose(0, 1)))
    torch.testing.assert_close(actual, expected.transpose(0, 1), atol=1e-4, rtol=0)
    assert (actual - y).std() > 0.02
