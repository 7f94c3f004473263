import numpy as np
import pytest
from scan_helpers import (
    LINES,
    make_kspace,
)

from acdc_exp.core.errors import UserError
from acdc_exp.data.scans import kspace
from acdc_exp.tasks.mri import MagneticResonance


@pytest.mark.parametrize("mask", [LINES, LINES[:, None], np.random.default_rng(0).random((64, 64)) < 0.8])
def test_kspace_dataset_rejects_undersampled_files(tmp_path, mask):
    np.save(tmp_path / "a.npy", make_kspace(mask))
    with pytest.raises(UserError, match=r"a\.npy is undersampled"):
        kspace(tmp_path)[0].read()


def test_kspace_dataset_does_not_sample_zero_padding(tmp_path):
    is_acquired = abs(np.arange(64) - 32) < 24
    np.save(tmp_path / "a.npy", make_kspace(is_acquired))
    task = MagneticResonance(noise_std=0.02, acceleration=1, centre=16, pattern="regular", coils=4)
    assert np.array_equal(task.from_scan(kspace(tmp_path)[0].scan(), "a", 0).operator.known[0], is_acquired)
