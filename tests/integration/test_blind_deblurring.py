import numpy as np
import pytest
import scipy.ndimage
import torch
from helpers import restore, run, table
from PIL import Image
from psf_helpers import TRUTH, blur_image, make_curved_psf
from skimage.metrics import peak_signal_noise_ratio as psnr

from acdc_exp import restore_image
from acdc_exp.core.registration import align_image, translate_image
from acdc_exp.estimation.psf.l0_deconvolution import compute_kernel_similarity


def test_blind_restore_saves_reusable_kernel(tmp_path):
    blurred = blur_image(make_curved_psf())
    Image.fromarray(blurred).save(tmp_path / "a.jpg", quality=90)
    out = restore(tmp_path / "a.jpg", tmp_path / "out", "task=motion_blur")
    restored, kernel_path = np.array(Image.open(out / "restored" / "a.png")), out / "kernels" / "a.npy"
    assert compute_kernel_similarity(torch.from_numpy(np.load(kernel_path)), make_curved_psf()) > 0.8
    assert psnr(TRUTH, restored) > psnr(TRUTH, blurred) + 3  # with no alignment
    assert psnr(restored, restore_image(tmp_path / "a.jpg", "motion_blur", kernel=kernel_path)) > 50


def test_blind_restore_tolerates_noise_and_clipping():
    blurred, truth = blur_image(make_curved_psf(), 7.6, 1.25), (1.25 * TRUTH).clip(0, 255).astype("uint8")
    assert psnr(truth, restore_image(blurred, "motion_blur")) > psnr(truth, blurred) + 2


@pytest.mark.parametrize("task", ["motion_blur", "gaussian_blur"])
def test_blind_restore_preserves_sharp_image_and_warns(task):
    with pytest.warns(UserWarning, match="only denoised"):
        assert psnr(TRUTH, restore_image(TRUTH, task)) > 40


def test_alignment_resolves_quarter_pixels():
    truth = torch.from_numpy(scipy.ndimage.gaussian_filter(TRUTH[..., 0] / 255.0, 2)).float()[None]
    expected = scipy.ndimage.shift(truth[0], (1.25, -2), order=1, mode="nearest")
    np.testing.assert_allclose(translate_image(truth, 1.25, -2)[0], expected, atol=1e-6)
    assert (align_image(translate_image(truth, 3.25, -6.5), truth, 15) - truth)[:, 15:-15, 15:-15].std() < 0.005


def test_blind_eval_matches_known_kernel(tmp_path):
    Image.fromarray(TRUTH).save(tmp_path / "a.png")
    known, blind = (
        table(run(tmp_path / "a.png", tmp_path / name, "sizes=px64", "baseline=dpir", *overrides) / "metrics.csv")[0]
        for name, overrides in (("known", []), ("blind", ["task.blind=true"]))
    )
    assert 0.98 < float(blind["kernel_similarity"]) < 1 and abs(float(known["psnr"]) - float(blind["psnr"])) < 0.6
