import pickle

import pytest
import torch

from acdc_exp.core.errors import UserError
from acdc_exp.core.weights import load_strictly, read_weights


def test_read_weights_rejects_pickled_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    (tmp_path / "weights.pt").write_bytes(pickle.dumps(Payload(), protocol=2))
    with pytest.raises(UserError, match="more than tensors"):
        read_weights(tmp_path / "weights.pt")
    assert not (tmp_path / "ran").exists()


def test_load_strictly_keeps_integer_buffers():
    network = torch.nn.BatchNorm1d(2)
    load_strictly(network, torch.nn.BatchNorm1d(2).half().state_dict(), "file", "test")
    assert (network.weight.dtype, network.num_batches_tracked.dtype) == (torch.float32, torch.int64)
