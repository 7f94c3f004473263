"""On a CPU, PyTorch traces the network in the same way, and skips only the capture of CUDA graphs."""

import copy

import pytest
import torch
from helpers import photographs

from acdc_exp.priors.edm import CompactPrior
from acdc_exp.priors.graphs import compile_for_training

CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_compile_for_training_matches_eager_gradients_across_call_counts_and_weight_updates(device):
    eager = CompactPrior(3, [8], [1], real_noise=True).to(device)
    torch.nn.init.normal_(eager.network.conv_out.weight, std=0.1)
    compiled = copy.deepcopy(eager)
    compiled.recorded = compile_for_training(compiled.network, torch.float32, fuse=False)
    for weight in (*eager.parameters(), *compiled.parameters()):
        weight.grad = torch.zeros_like(weight)

    def compute_gradients(prior, call_count):
        x, sigma = photographs(8, 8).to(device), torch.full((3, 1, 1, 1), 0.1 * call_count, device=device)
        prior.zero_grad(set_to_none=False)
        sigma.requires_grad_()
        for _ in range(call_count):
            x = prior(x.flip(2), sigma)
        x.square().mean().backward()
        with torch.no_grad():
            prior.network.conv_in.weight.mul_(0.9)
        return sigma.grad, torch.cat([weight.grad.flatten() for weight in prior.parameters()])

    for call_count in (2, 1, 3, 2):
        for actual, expected in zip(*(compute_gradients(p, call_count) for p in (compiled, eager)), strict=True):
            assert (actual - expected).norm() < (1e-4 if device == "cpu" else 0.02) * expected.norm()
