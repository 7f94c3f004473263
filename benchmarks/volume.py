"""The time and memory of 3-D deconvolution, beside 50 iterations of scikit-image's Richardson–Lucy."""

import argparse
import resource
import time

import numpy as np
import scipy.ndimage
from skimage.restoration import richardson_lucy

import acdc_exp

REFERENCE_STEPS, TIMED_STEPS = 50, 3  # its iterations all take the same time
PSF_STD, PSF_SHAPE = (2.2, 1.4, 1.4), (15, 21, 21)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", type=int, nargs=3, default=(64, 512, 512))
    shape, rng = parser.parse_args().shape, np.random.default_rng(0)
    field = scipy.ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), 4)
    membranes = 10 + 400 * np.exp(-((field / field.std() / 0.15) ** 2))
    stack = rng.poisson(scipy.ndimage.gaussian_filter(membranes, PSF_STD)).astype("uint16")
    del field, membranes
    impulse = np.pad(np.ones((1, 1, 1)), [(size // 2,) * 2 for size in PSF_SHAPE])
    psf = scipy.ndimage.gaussian_filter(impulse, PSF_STD)

    start = time.process_time()
    acdc_exp.restore_image(stack, "gaussian_blur", kernel=psf, channel_axis=None)
    seconds, gigabytes = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"ours: {seconds:.0f} s of CPU, {gigabytes:.1f} GB")
    for dtype in ("float64", "float32"):  # an integer stack is converted to the first
        start = time.process_time()
        richardson_lucy(stack.astype(dtype), psf, TIMED_STEPS, clip=False)
        reference = (time.process_time() - start) * REFERENCE_STEPS / TIMED_STEPS
        print(f"scikit-image in {dtype}: {reference:.0f} s; ours takes {seconds / reference:.2f} times as long")
