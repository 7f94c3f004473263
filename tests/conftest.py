import gc

import pytest
import torch
from helpers import SHARED, write_photographs


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all that the libraries have imported


@pytest.fixture(autouse=True, scope="session")
def _private_wandb(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("CONFIG", "CACHE", "DATA"):
            patch.setenv(f"WANDB_{name}_DIR", str(tmp_path_factory.mktemp("wandb")))
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        yield


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the third-party test data (set ACDC_TEST_DATA)")
    return SHARED


@pytest.fixture
def photos(tmp_path):
    return write_photographs(tmp_path / "photos")
