import torch
from psf_helpers import blur_image, make_curved_psf, to_tensor

from acdc_exp.estimation.psf.patch import EstimationPatch

Y = to_tensor(blur_image(make_curved_psf(), gain=0.6))


def test_patch_removes_impulses():
    damaged = Y.where(torch.rand(Y.shape[2:]) > 0.005, 1)
    patch = EstimationPatch(damaged, 0.02)
    assert (patch.grey - Y[0].mean(0)).std() < 0.1 * (damaged - Y).std() and patch.is_clipped.mean() < 1e-4


def test_patch_weights_exclude_clipped_highlights():
    clipped = Y.clone()
    clipped[..., 20::40, :] = clipped[..., 21::40, :] = clipped[..., 22::40, :] = 1
    patch = EstimationPatch(clipped, 0.02)
    assert patch.grey.diff(dim=0).abs().max() > 1 and patch.weighted.diff(dim=0).abs().max() < 0.15
