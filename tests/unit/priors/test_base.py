import pytest
import torch

from acdc_exp.core.spectra import BANDS
from acdc_exp.priors.base import Prior, get_spec
from acdc_exp.priors.checkpoint import load_trained
from acdc_exp.priors.condition import Condition
from acdc_exp.priors.spec import PriorSpec
from acdc_exp.priors.wrappers import wrap_prior


class RecordingPrior(Prior):
    def forward(self, x, sigma):
        self.input_shape = x.shape[1:]
        return x / 2


class SpecPrior(RecordingPrior):
    spec = PriorSpec(channels=3, tile=(4, 4))


class ClassAttributePrior(RecordingPrior):
    channels, tile = 3, (4, 4)


class InstanceAttributePrior(RecordingPrior):
    def __init__(self):
        super().__init__()
        self.channels, self.tile = 3, (4, 4)


@pytest.mark.parametrize("prior_class", [SpecPrior, ClassAttributePrior, InstanceAttributePrior])
def test_prior_subclass_declares_channels_and_tile(prior_class):
    prior, x = prior_class(), torch.randn(2, 1, 6, 9)
    torch.testing.assert_close(prior(x, 0.1), x / 2)
    assert prior.input_shape == (3, 4, 4)
    assert (get_spec(prior).channels, get_spec(prior).tile) == (prior.channels, prior.tile) == (3, (4, 4))


@pytest.mark.parametrize("channels", [1, 2, 3])
@pytest.mark.parametrize("condition", [Condition(), Condition(is_jpeg=True)])
def test_prior_is_the_identity_at_zero_sigma(channels, condition):
    x = torch.rand(1, channels, 16, 16)
    torch.testing.assert_close(wrap_prior(load_trained())(x, 0.0, condition), x)


@pytest.mark.parametrize(("size", "expected"), [(47, 1), (48, 2), (96, 3)])
def test_wrap_prior_counts_each_scale(size, expected):
    calls, x = [], torch.zeros(1, 1, size, size)
    prior = wrap_prior(lambda x, sigma: calls.append(x.shape) or x)
    prior(x, 1.0, Condition(noise_spectrum=torch.ones(1, 2, len(BANDS)), noise_gain=x + 1))
    assert prior.nfe == len(calls) == expected
