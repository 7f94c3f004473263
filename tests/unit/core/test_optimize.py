import pytest
import torch

from acdc_exp.core.optimize import Adam, lbfgs
from acdc_exp.core.tensors import sum_per_image


def one_image_adam(objective, x, rate, tolerance):
    """The stopping rule, written plainly around torch's own Adam."""
    x = x.clone().requires_grad_()
    optimizer, previous, stalls = torch.optim.Adam([x], lr=rate), float("inf"), 0
    while stalls < 4:
        optimizer.zero_grad()
        loss = objective(x).sum()
        loss.backward()
        optimizer.step()
        if loss.item() > previous:
            optimizer.param_groups[0]["lr"] /= 1.3
        else:
            stalls = stalls + 1 if previous - loss.item() < tolerance else 0
        previous = loss.item()
    return x.detach()


def test_adam_decides_for_each_image_as_torchs_would_alone():
    scales, start = torch.rand(1, 1, 4, 4).double() * 200, torch.randn(3, 1, 4, 4).double()
    start[1] *= 0.01

    def objective(x):
        return sum_per_image(scales * x.square())

    expected = torch.cat([one_image_adam(objective, image[None], 0.1, 0.1) for image in start])
    torch.testing.assert_close(Adam(rate=0.1, steps=1000, tolerance=0.1).minimise(objective, start), expected)


@pytest.mark.parametrize("curvature", [0.01, 1, 100])
def test_lbfgs_finds_the_minimum_from_a_wrong_scale(curvature):
    scales, target = 0.1 + torch.rand(2, 1, 5, 5), torch.randn(2, 1, 5, 5)
    found = lbfgs(
        lambda x: sum_per_image(scales * (x - target).cosh()), torch.zeros_like(target), steps=40, curvature=curvature
    )
    torch.testing.assert_close(found, target, atol=1e-2, rtol=0)
