import numpy as np
import scipy.ndimage
import scipy.signal
import skimage.data
import torch
from PIL import Image, ImageDraw, ImageFont
from psf_helpers import TRUTH, blur_image, make_curved_psf, to_tensor

from acdc_exp.estimation.psf import search
from acdc_exp.estimation.psf.acceptance import accept_kernel
from acdc_exp.estimation.psf.kernels import resample_kernel
from acdc_exp.estimation.psf.l0_deconvolution import compute_kernel_similarity
from acdc_exp.estimation.psf.patch import EstimationPatch
from acdc_exp.estimation.psf.spectral_likelihood import make_gaussian_psf
from acdc_exp.priors.checkpoint import load_trained
from acdc_exp.training.motion_blur import sample_motion_psf


@torch.no_grad()
def estimate_psf(image):
    return search.estimate_motion_psf(to_tensor(image), 0.02, load_trained())


def test_search_ignores_defocused_background():
    scene, kernel = TRUTH.copy(), torch.eye(5) / 5
    scene[:110] = scipy.ndimage.gaussian_filter(scene, (3, 3, 0))[:110]
    assert compute_kernel_similarity(estimate_psf(blur_image(kernel, scene=scene)), kernel) > 0.88


def test_search_rejects_sharp_grid():
    rows, columns = np.indices(TRUTH.shape[:2])
    wires = np.minimum((rows + 0.4 * columns) % 9, (columns - 0.4 * rows) % 9) < 2
    scene = np.where((columns > 90)[..., None], 30 + 170 * wires[..., None], TRUTH)
    assert estimate_psf(blur_image(make_gaussian_psf(0.45), scene=scene)) is None


def test_search_rejects_slight_isotropic_blur():
    assert estimate_psf(blur_image(make_gaussian_psf(0.6))) is None


def test_search_finds_blur_of_scanned_page():
    page, kernel = np.repeat(skimage.data.page()[:, :256, None], 3, 2), sample_motion_psf(np.random.default_rng(0))
    assert compute_kernel_similarity(estimate_psf(blur_image(kernel, scene=page)), kernel) > 0.85


def test_search_finds_blur_of_small_text():
    rng, page = np.random.default_rng(0), Image.new("L", (160, 160), 235)
    for top in range(0, 160, 17):
        line = "".join(rng.choice(list("etaoinshrdlucmfgyp    "), 40))
        ImageDraw.Draw(page).text((0, top), line, 25, ImageFont.load_default(13))
    truth = resample_kernel(make_curved_psf(), 0.7, 15)
    assert compute_kernel_similarity(estimate_psf(blur_image(truth, scene=np.array(page)[..., None])), truth) > 0.85


def test_search_downsamples_for_long_kernel(monkeypatch):
    # For speed, there is no refinement, and the only full-resolution candidate is no blur.
    monkeypatch.setattr(search, "_refine_until_converged", lambda patch, kernel, prior: kernel)
    monkeypatch.setattr(search, "_estimate_candidates", lambda patch: [torch.ones(1, 1)])
    large = scipy.ndimage.zoom(make_curved_psf().numpy(), 85 / 21, order=1) ** 3
    large /= large.sum()
    blurred = scipy.signal.fftconvolve(skimage.data.camera()[:468, :468], large, "valid").round().astype("uint8")
    kernel = estimate_psf(blurred[..., None])
    assert len(kernel) > 49 and compute_kernel_similarity(kernel, torch.from_numpy(large)) > 0.8


def test_acceptance_rejects_blur_of_background_alone():
    kernel = torch.eye(7) / 7
    blurred = blur_image(kernel)
    with_subject = blurred.copy()
    with_subject[20:76, 60:116] = TRUTH[20:76, 60:116]
    assert accept_kernel(EstimationPatch(to_tensor(blurred), 0.02), kernel)
    assert not accept_kernel(EstimationPatch(to_tensor(with_subject), 0.02), kernel)
