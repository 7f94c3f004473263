import numpy as np
import pytest
from scan_helpers import (
    make_disc,
    make_sinogram,
    make_texture,
)

from acdc_exp.core.errors import UserError
from acdc_exp.data.projections import open_projections
from acdc_exp.estimation.projections import infer_axes

SINOGRAMS = np.stack([make_sinogram(make_texture(33) * make_disc(33, 8 + k / 2), 20) for k in range(10)])


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (1, 0, 2)])
@pytest.mark.parametrize(
    "stack", [SINOGRAMS, np.exp(-SINOGRAMS / 15), SINOGRAMS[[5] * 10]], ids=["integrals", "counts", "equal_rows"]
)
def test_infer_axes_finds_each_order(stack, order):
    expected = tuple(("rows", "angles", "bins")[axis] for axis in order)
    assert infer_axes(open_projections(stack.transpose(order)), None, None, None) == expected


def test_infer_axes_asks_for_names_when_ambiguous():
    data = open_projections(make_sinogram(make_disc(33, 10), 120, noise=0.05).reshape(10, 12, 33))
    with pytest.raises(UserError, match=r"ambiguous; set task\.axes"):
        infer_axes(data, None, None, None)
    assert infer_axes(data, None, 10, None) == infer_axes(data, ["angles", "rows", "bins"], None, None)
    with pytest.raises(UserError, match="must name each"):
        infer_axes(data, ["angles", "bins"], None, None)
