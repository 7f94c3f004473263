import pytest
import torch

from acdc_exp.training.muon import Muon


def test_muon_steps_along_the_gradients_singular_vectors():
    weight, gradient = torch.zeros(6, 20), torch.randn(6, 20) * torch.logspace(-1, 0, 6)[:, None]
    weight.grad = gradient.clone()
    optimizer = Muon([weight], weight_decay=0)
    optimizer.param_groups[0]["lr"] = 1
    optimizer.step()
    u, _, vt = torch.linalg.svd(gradient, full_matrices=False)
    assert torch.cosine_similarity(-weight.flatten(), (u @ vt).flatten(), 0) > 0.97


@pytest.mark.parametrize("shape", [(6, 20), (20, 6)])
def test_muon_matches_torch_up_to_bf16_rounding(shape):
    initial, gradients = torch.randn(shape), torch.randn(3, *shape)
    actual, expected = initial.clone(), initial.clone()
    for weight, optimizer_class in ((actual, Muon), (expected, torch.optim.Muon)):
        optimizer = optimizer_class([weight], weight_decay=0.02)
        optimizer.param_groups[0]["lr"] = 0.1
        for gradient in gradients:
            weight.grad = gradient.clone()
            optimizer.step()
    assert (actual - expected).norm() < 0.05 * (expected - initial).norm()
