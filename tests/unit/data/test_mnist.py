import gzip

import numpy as np
import pytest

from acdc_exp.core.errors import UserError
from acdc_exp.data.mnist import mnist


@pytest.mark.parametrize("name", ["t10k-images-idx3-ubyte", "t10k-images.idx3-ubyte", "t10k-images-idx3-ubyte.gz"])
def test_mnist_reads_idx_files(tmp_path, name):
    digits = np.random.default_rng(0).integers(256, size=(3, 28, 28), dtype=np.uint8)
    content = np.array([0x803, *digits.shape], ">u4").tobytes() + digits.tobytes()
    pack = gzip.compress if name.endswith(".gz") else bytes
    (tmp_path / name).write_bytes(pack(content))
    assert np.array_equal([source.levels()[..., 0] for source in mnist("test", tmp_path)], digits)
    (tmp_path / name).write_bytes(pack(content)[:-9])
    for split, message in (("test", "cannot read"), ("train", "neither")):
        with pytest.raises(UserError, match=message):
            mnist(split, tmp_path)
