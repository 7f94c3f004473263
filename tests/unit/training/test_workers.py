import pytest
import torch
from helpers import CPU

from acdc_exp.core.errors import UserError
from acdc_exp.training.batches import TrainingBatch
from acdc_exp.training.workers import load_batches


def test_load_batches_alternates_workers_and_reraises_a_user_error():
    def stream_batches(worker):
        yield TrainingBatch(clean=torch.full((1, 1, 2, 2), float(worker)))
        raise UserError("no images")

    batches = load_batches(stream_batches, 2, CPU)
    assert [next(batches).clean.mean() for _ in range(2)] == [0, 1]
    with pytest.raises(UserError, match=r"^no images$"):
        next(batches)
