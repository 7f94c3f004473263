"""Detector defects in a sinogram (views, bins): dead bins, and the per-bin offsets that cause ring artefacts."""

import numpy as np
import scipy.ndimage
import scipy.sparse
import scipy.sparse.linalg

from acdc_exp.operators.ct.fbp import interpolate_missing

MAX_DEAD_RESPONSE = 0.1  # a bin's variation over the views, relative to that of its neighbours
MIN_ERRATIC_VARIATION = 3  # the same for its second difference, relative to the bins two and three away
VIEW_GROUPS = 6  # a stripe is the same in each group of consecutive views, and an off-axis structure is not
MIN_CONCENTRIC_SNR = 2  # mirrored curvature, over that of the typical offsets, that is attributed to the object
CHI_SQUARED_MEDIAN = 0.455
REWEIGHTING_STEPS = 10


def find_dead_bins(values: np.ndarray) -> np.ndarray:
    """A mask (bins,) of the bins that stay constant over the views while their neighbours vary."""
    variation = np.abs(np.diff(interpolate_missing(values), axis=0)).sum(0)
    typical = scipy.ndimage.median_filter(variation, max(len(variation) // 8, 9) | 1, mode="nearest")
    return variation < MAX_DEAD_RESPONSE * typical


def find_erratic_bins(sinogram: np.ndarray, centre: float) -> np.ndarray:
    """A mask (bins,) of the bins whose error changes over the views, as with a nonlinear or flickering response.

    A thin object on the axis, at bin `centre`, would look the same, so the bins beside the axis are exempt.
    """
    variation = np.diff(np.pad(sinogram, ((0, 0), (1, 1)), "edge"), 2).std(0)
    neighbours = scipy.ndimage.maximum_filter(variation, footprint=[1, 1, 0, 0, 0, 1, 1], mode="mirror")
    is_off_axis = np.abs(np.arange(len(variation)) - centre) > 2
    return is_off_axis & (variation > MIN_ERRATIC_VARIATION * neighbours + 1e-3 * np.ptp(sinogram))


def estimate_bin_offsets(sinogram: np.ndarray, centre: float) -> tuple[np.ndarray, np.ndarray]:
    """Each bin's offset and its prior variance, both (bins,), for a rotation axis at bin `centre`.

    The evidence is the second difference along the detector that all views share. A concentric structure gives the
    same on both sides of the axis, whereas offsets are independent, so what is mirrored counts as the object's.
    """
    positions, scale = np.arange(sinogram.shape[1]), float(np.ptp(sinogram))
    if len(sinogram) < 2 * VIEW_GROUPS or not scale:
        return np.zeros(len(positions)), np.zeros(len(positions))

    def mirror(profile: np.ndarray) -> np.ndarray:
        return np.interp(2 * centre - positions, positions, profile, 0, 0)

    difference = scipy.sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(len(positions) - 1, len(positions)))
    laplacian = (difference.T @ difference).tocsr()
    curvatures = sinogram.astype(float) @ laplacian
    shared = np.median(curvatures, 0)
    scatter = np.var([np.median(group, 0) for group in np.array_split(curvatures, VIEW_GROUPS)], 0, ddof=1)
    error = np.convolve(np.pad(scatter, 1, "edge"), np.ones(3) / 3, "valid") / VIEW_GROUPS

    # Offsets of variance v in every bin give second differences of variance 6v.
    typical = min(np.median(shared**2), np.median((shared - mirror(shared)) ** 2) / 2) / CHI_SQUARED_MEDIAN
    common = max(typical - np.median(error), 0) / 6
    envelope = scipy.ndimage.maximum_filter1d(shared**2, 3)
    concentric = (np.minimum(envelope, mirror(envelope)) - MIN_CONCENTRIC_SNR**2 * 6 * common).clip(0)
    # Adding `common` leaves the low frequencies, which second differences hardly constrain, to the object.
    error += concentric + common + (1e-4 * scale) ** 2

    variances = common + (shared**2 - error - 6 * common).clip(0)
    for _ in range(REWEIGHTING_STEPS):  # a heavy-tailed prior, by iteratively reweighted least squares
        covariance = (laplacian * variances) @ laplacian + scipy.sparse.diags_array(error)
        offsets = variances * (laplacian @ scipy.sparse.linalg.spsolve(covariance.tocsr(), shared))
        variances = common + offsets**2
    return offsets, variances
