import torch
from helpers import write_photographs

from acdc_exp.estimation.noise.network import NoiseEstimator
from acdc_exp.training.noise_reader import train_noise_estimator


def test_train_noise_estimator_updates_the_weights(tmp_path):
    initial = torch.nn.utils.parameters_to_vector(NoiseEstimator().parameters())  # both start from seed 0
    trained = train_noise_estimator(write_photographs(tmp_path, size=(256, 256)), 2, None)
    assert 0 < (torch.nn.utils.parameters_to_vector(trained.parameters()) - initial).abs().max() < 1e-3
