import numpy as np
import pytest
import skimage.data
import skimage.io
import skimage.metrics
import skimage.restoration
import skimage.transform
from helpers import run, table, write_photographs
from scan_helpers import (
    make_kspace,
)

from acdc_exp import restore_image


@pytest.mark.parametrize("task", ["gaussian_blur", "sr", "inpaint_random", "inpaint_box", "ct", "mri"])
def test_error_map_covers_truth_and_correlates_with_error(tmp_path, task):
    photos = write_photographs(tmp_path / "photos", ["a.png", "b.png"], (64, 64))
    output_directory = run(
        photos, tmp_path / "out", f"task={task}", "uncertainty=true", *["task.centre=12"] * (task == "mri")
    )
    assert 0.84 < np.mean([float(row["coverage"]) for row in table(output_directory / "metrics.csv")]) < 0.99
    actual, truth = (
        np.atleast_3d(skimage.io.imread(output_directory / kind / "a.png")).astype(float)
        for kind in ("restored", "truth")
    )
    assert (
        np.corrcoef(
            np.load(output_directory / "uncertainty" / "a.npy").mean(0).ravel(), abs(actual - truth).mean(2).ravel()
        )[0, 1]
        > 0.3
    )


def test_error_map_uses_scan_units(monkeypatch):
    """If the shown image may be wrong by a tenth of itself, so may the array."""
    monkeypatch.setattr(
        "acdc_exp.engine.solve.estimate_bootstrap_error",
        lambda task, x, *_: (task.operator.to_display_image(x) + 1) / 10,
    )
    image, result = restore_image(make_kspace(), "mri", uncertainty=True, details=True)
    np.testing.assert_allclose(result.error[0, 0], abs(image) / 10, atol=1e-8)
