import pytest
import torch
from helpers import CPU, photographs

from acdc_exp.priors.edm import CompactPrior
from acdc_exp.training import losses
from acdc_exp.training.batches import Objectives, TrainingBatch


def build_loss(teacher=None, **objectives):
    return losses.TrainingLoss(Objectives(batch=3, **objectives), None, teacher, CPU, 0)


def test_edm_weighting_gives_an_untrained_network_unit_loss():
    sigma = losses.sample_sigmas(4000, torch.Generator().manual_seed(0), 1.1)
    assert sigma.min() < 0.012 and sigma.max() > 140
    prior = CompactPrior(1, [4], [1])
    torch.nn.init.zeros_(prior.network.conv_out.bias)
    ((_, loss),) = build_loss().iterate_losses(prior, TrainingBatch(clean=0.5 * torch.randn(4000, 1, 4, 4)))
    assert loss.item() == pytest.approx(1, abs=0.03)


def test_distillation_follows_the_teacher_and_reports_the_true_error():
    prior, batch = CompactPrior(3, [4], [1]), TrainingBatch(clean=photographs(8, 8))
    ((_, plain),), ((_, distilled),) = (
        build_loss(teacher, distil=1).iterate_losses(prior, batch) for teacher in (None, torch.no_grad()(prior))
    )
    plain_gradient, distilled_gradient = (
        torch.autograd.grad(loss, prior.network.conv_out.weight)[0] for loss in (plain, distilled)
    )
    assert distilled.item() == pytest.approx(plain.item())
    assert distilled_gradient.norm() < 1e-4 * plain_gradient.norm()  # the prior is its own teacher
