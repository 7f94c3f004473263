"""One forward and one adjoint projection at the source's size, beside ASTRA's CPU projectors if it is installed."""

import resource
import time
import timeit
from importlib.util import find_spec

import numpy as np
import torch

from acdc_exp.data.ct import slices
from acdc_exp.operators import Tomography
from acdc_exp.operators.ct import CTGeometry
from acdc_exp.operators.ct.system_matrix import project


def measure_seconds(function) -> float:
    return min(timeit.repeat(function, number=1, repeat=5))


if __name__ == "__main__":
    x = slices((-1024, 1024), 1024, "all")[0].read().pixels[None]
    start = time.perf_counter()
    operator = Tomography(x.shape)
    print(
        f"512×512, 200 angles, 400 bins, {torch.get_num_threads()} threads: set-up {time.perf_counter() - start:.1f} s"
    )
    ours = measure_seconds(lambda: operator.adjoint(operator(x)))
    print(f"ours: {1e3 * ours:.0f} ms, peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
    if not find_spec("astra"):
        raise SystemExit(print("(install astra-toolbox, which is GPL, to compare)"))
    import astra

    beams = astra.create_proj_geom("parallel", 1 / operator.geometry.pixel, 400, np.arange(200) * np.pi / 200)
    image, sinogram = x[0, 0].numpy(), operator(x)[0, 0].numpy() / (operator.scale * operator.geometry.pixel)
    for kind in ("line", "linear", "strip"):
        other = astra.OpTomo(astra.create_projector(kind, beams, astra.create_vol_geom(512, 512)))
        reference = measure_seconds(lambda other=other: other.BP(other.FP(image)))
        difference = np.linalg.norm(other.FP(image) - sinogram) / np.linalg.norm(sinogram)
        print(f"ASTRA {kind}: {1e3 * reference:.0f} ms, {reference / ours:.1f}× ours; they differ by {difference:.1e}")

    geometry = CTGeometry(512, 512, tuple(np.arange(0, 360, 4.0)), 700, 349.5, 1.0, 0, 900.0, 300.0)
    fan = astra.create_proj_geom(
        "fanflat", 1.0, geometry.bins, np.radians(geometry.angles), geometry.source, geometry.detector
    )
    reference = astra.OpTomo(astra.create_projector("line_fanflat", fan, astra.create_vol_geom(512, 512))).FP(image + 1)
    difference = np.linalg.norm(project(x + 1, geometry)[0, 0].numpy() - reference) / np.linalg.norm(reference)
    print(f"a fan of 90 views: ours and ASTRA's line_fanflat differ by {difference:.1e}")
