import numpy as np
import pytest

from acdc_exp.data.files.rescale import Rescale


@pytest.mark.parametrize("dtype", ["u1", ">i2", "<u2", ">i4", ">i8"])
@pytest.mark.parametrize(("slope", "intercept"), [(1, 0), (1, -128), (1, -1024), (1, 32768), (0.37, 2.5), (-1e-4, 3e4)])
def test_rescale_decodes_to_physical_values_and_encodes_back_exactly(dtype, slope, intercept):
    low, high = max(np.iinfo(dtype).min, -(2**31)), min(np.iinfo(dtype).max, 2**31 - 1)
    stored = np.append(np.random.default_rng(0).integers(low, high, 200), [low, high]).astype(dtype)
    rescale = Rescale(stored.dtype, [(slope, intercept)])
    values = rescale.decode(stored, 0)
    np.testing.assert_allclose(values, slope * stored.astype(float) + intercept, rtol=1e-7)
    assert rescale.encode(values, 0) == stored.tobytes()


@pytest.mark.parametrize("slope", [1, 0.5])
def test_rescale_clips_to_the_stored_bits(slope):
    rescale = Rescale(np.dtype("u2"), [(slope, -1024)], bits=12)
    assert np.frombuffer(rescale.encode(np.array([-2000, 9000], rescale.dtype), 0), "u2").tolist() == [0, 4095]
