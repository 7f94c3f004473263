"""The kernel refiner and its training."""

import numpy as np
import pytest
import scipy.ndimage
import skimage.data
import torch
from PIL import Image
from safetensors.torch import save
from torch.fft import irfft2, rfft2

from acdc_exp.estimation.psf.refiner_network import (
    PLANES,
    SCALAR_FEATURE_COUNT,
    KernelRefiner,
    RefinerInput,
    load_kernel_refiner,
)
from acdc_exp.operators.circular import pad_psf_circularly
from acdc_exp.training import kernel_mender
from acdc_exp.training.kernel_mender import (
    FREQUENCIES,
    GRID,
    PRIOR_ERROR_REDUCTION,
    Example,
    collect_examples,
    compute_refiner_loss,
    compute_wiener_loss,
)
from acdc_exp.training.motion_blur import MAX_PSF_SIDE, sample_motion_psf

SIGNAL_TO_NOISE = (10 / (FREQUENCIES.square().sum(0) + 0.01))[None]


def test_sampled_kernels_are_normalised_and_vary_in_size():
    kernels = [sample_motion_psf(np.random.default_rng(seed)) for seed in range(40)]
    assert all(kernel.min() >= 0 and kernel.sum() == pytest.approx(1) and len(kernel) % 2 for kernel in kernels)
    assert min(map(len, kernels)) < 15 and 30 < max(map(len, kernels)) <= MAX_PSF_SIDE


def test_refiner_is_rotation_equivariant():
    torch.manual_seed(0)
    planes, scalars, refine = (
        torch.rand(1, PLANES, 17, 17) ** 8,
        torch.randn(1, SCALAR_FEATURE_COUNT),
        load_kernel_refiner().refine,
    )
    expected = refine(RefinerInput(planes, scalars)).rot90()
    assert expected.any()
    torch.testing.assert_close(refine(RefinerInput(planes.rot90(1, (2, 3)), scalars)), expected, atol=1e-4, rtol=0)


def test_wiener_loss_matches_simulation():
    torch.manual_seed(0)
    truth, wrong = (torch.tensor([1, middle, 1.0]).outer(torch.tensor([1, 2, 2, 2, 1.0])) for middle in (2, 8))
    truth, wrong = truth / truth.sum(), wrong / wrong.sum()
    scenes, noise = rfft2(torch.randn(2, 200, GRID, GRID))
    scenes = scenes * SIGNAL_TO_NOISE.sqrt()
    blurred = scenes * rfft2(pad_psf_circularly(truth, GRID, GRID)) + noise

    def compute_error(kernel):
        transfer = rfft2(pad_psf_circularly(kernel, GRID, GRID))
        return irfft2(blurred * transfer.conj() / (transfer.abs() ** 2 + 1 / SIGNAL_TO_NOISE) - scenes).square().mean()

    loss = compute_wiener_loss(wrong[None], pad_psf_circularly(truth, GRID, GRID)[None], SIGNAL_TO_NOISE)
    assert loss.expm1().item() * (1 - PRIOR_ERROR_REDUCTION) == pytest.approx(
        float(compute_error(wrong) / compute_error(truth)) - 1, rel=0.1
    )


def test_wiener_loss_ignores_small_shift():
    truth = scipy.ndimage.gaussian_filter(np.pad(np.eye(7, dtype="float32") / 7, 5), 1)
    kernels = torch.from_numpy(np.stack([truth, scipy.ndimage.shift(truth, (0.3, -0.2)), truth[::-1]]))
    same, moved, other = compute_wiener_loss(kernels, pad_psf_circularly(kernels[:1], GRID, GRID), SIGNAL_TO_NOISE)
    assert same < 1e-4 and moved < 0.01 and other > 0.5


def test_bundled_refiner_lowers_training_loss(tmp_path, monkeypatch):
    Image.fromarray(skimage.data.astronaut()).save(tmp_path / "a.png")
    monkeypatch.setattr(kernel_mender, "IMAGE_COUNT", 1)
    monkeypatch.setattr(kernel_mender, "MAX_SIDE", kernel_mender.MIN_SIDE)
    examples = collect_examples(tmp_path, save(KernelRefiner().state_dict()), 0)
    batch = Example(*(torch.from_numpy(np.concatenate(parts)) for parts in zip(*examples, strict=True)))
    trained, untrained = (
        compute_refiner_loss(refiner, batch, np.random.default_rng(0))
        for refiner in (load_kernel_refiner(), KernelRefiner())
    )
    assert trained < untrained - 0.1
