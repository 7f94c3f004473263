import torch
from helpers import CPU, photographs

from acdc_exp.priors.edm import CompactPrior
from acdc_exp.training import losses
from acdc_exp.training.trainer import Optimisation, Trainer


def test_trainer_takes_identical_steps_after_loading_its_state():
    clean, sigma, noise = photographs(16, 16), torch.full((3, 1, 1, 1), 0.2), torch.randn(3, 3, 16, 16)
    original, resumed = (
        Trainer(CompactPrior(3, [8, 8], [1, 1]), Optimisation("muon", 0.1, 0, "linear", 0.9), CPU, torch.float32)
        for _ in range(2)
    )

    def take_steps(trainer):
        for _ in range(3):
            trainer.step([(1, losses.compute_mse(trainer.model(clean + sigma * noise, sigma), clean).mean())], 0)

    take_steps(original)
    resumed.load_state({key: value.contiguous().clone() for key, value in original.get_state().items()}, original.steps)
    before = original.model.network.down[0].weight.clone()
    take_steps(original)
    take_steps(resumed)
    torch.testing.assert_close(resumed.get_state(), original.get_state())
    assert not torch.equal(before, original.model.network.down[0].weight)
