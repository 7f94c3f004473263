import numpy as np
import piq
import pytest
import torch
from helpers import CPU
from piq.feature_extractors import fid_inception

from acdc_exp.core.errors import UserError
from acdc_exp.metrics import distribution
from acdc_exp.metrics.distribution import compute_frechet_distance, compute_kernel_distance, load_inception


def make_feature_sets(count, dimension):
    rng = np.random.default_rng(0)
    return rng.normal(size=(count, dimension)), rng.normal(size=(count, dimension)) @ rng.uniform(size=(dimension,) * 2)


@pytest.mark.parametrize("shape", [(200, 8), (10, 64)])
def test_frechet_distance_of_an_affine_copy_has_a_closed_form(shape):
    features = make_feature_sets(*shape)[1]
    expected = np.square(2 * features.mean(0) + 0.5).sum() + (3 - 1) ** 2 * features.var(0, ddof=1).sum()
    assert compute_frechet_distance(features, 3 * features + 0.5) == pytest.approx(expected)
    assert compute_frechet_distance(features, features) == pytest.approx(0, abs=1e-9)


def test_kernel_distance_of_two_point_masses_has_a_closed_form():
    assert compute_kernel_distance(np.full((3, 4), 2.0), np.ones((5, 4))) == pytest.approx(5**3 + 2**3 - 2 * 3**3)


def test_distances_match_piq(monkeypatch):
    monkeypatch.setattr(distribution, "KERNEL_BLOCK_ROWS", 64)
    sets = make_feature_sets(200, 8)
    tensors = list(map(torch.from_numpy, sets))
    assert compute_frechet_distance(*sets) == pytest.approx(float(piq.FID()(*tensors)), rel=1e-4)
    assert compute_kernel_distance(*sets) == pytest.approx(float(piq.KID()(*tensors)), rel=1e-6)


def test_load_inception_rejects_a_cached_file_that_holds_code(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.hub, "get_dir", lambda: str(tmp_path))
    (tmp_path / "checkpoints").mkdir()
    torch.save({"weight": print}, tmp_path / "checkpoints" / fid_inception.FID_WEIGHTS_URL.rpartition("/")[2])
    with pytest.raises(UserError, match="cannot load the Inception weights"):
        load_inception.__wrapped__(CPU)


def test_load_inception_gives_2048_features_with_synthetic_weights(monkeypatch):
    monkeypatch.setattr(torch.hub, "load_state_dict_from_url", lambda *arguments, **options: {})
    monkeypatch.setattr(fid_inception, "load_state_dict_from_url", lambda *arguments, **options: {})
    monkeypatch.setattr(torch.nn.Module, "load_state_dict", lambda *arguments: None)
    with torch.no_grad():
        assert load_inception.__wrapped__(CPU)(torch.rand(1, 3, 24, 24)).shape == (1, 2048)
