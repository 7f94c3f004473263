"""Estimates from a sinogram (views, bins) alone: its layout, geometry, air level and noise."""

import math

import numpy as np
import scipy.special

# The outer bins are air if they vary by less than these fractions of the sinogram's range: over the views, and, as a
# slope, over half the detector. A truncated cylinder has a slope of at least 2.
MAX_AIR_VARIATION, MAX_AIR_SLOPE = 0.03, 0.5
MIN_TRUNCATION = 3  # the edge over the peak, times √bins; a cylinder that just fills the field of view has up to 2
MIN_BINS = 16  # for a fit to the outer bins
MAX_OPPOSITE_PAIRS = 64  # bounds the time
MAX_OPPOSITE_GAP = 10  # degrees by which two views may miss being opposite, and still be registered


def estimate_sinogram_noise(sinogram: np.ndarray) -> float:
    """The noise std, from the median fourth difference along the detector, to which the object adds little."""
    steps = np.abs(np.diff(sinogram, 4, 1))
    return float(np.median(steps[steps > 0]) / (scipy.special.ndtri(0.75) * 70**0.5)) if steps.any() else 0.0


def estimate_air_level(sinogram: np.ndarray) -> float | None:
    """The value of rays that miss the object; None if the object covers both ends of the detector."""
    bins, levels = sinogram.shape[1], []
    width, value_range = min(max(round(0.03 * bins), 2), bins), np.ptp(sinogram)
    tolerance = 3 * estimate_sinogram_noise(sinogram)
    for edge in (sinogram[:, :width], sinogram[:, : -width - 1 : -1]):
        step = np.median(np.diff(edge.mean(0))) if width > 1 else 0
        is_flat = abs(step) <= MAX_AIR_SLOPE * value_range / (bins / 2) + tolerance / math.sqrt(len(edge))
        if is_flat and edge.mean(1).std() <= MAX_AIR_VARIATION * value_range + tolerance:
            levels.append(float(np.median(edge)))
    return min(levels, default=None)  # a faint part of the object can only raise a level


def is_transmission(sinogram: np.ndarray) -> bool:
    """Whether the values are counts: positive, with air brighter than the object."""
    air, (low, high) = estimate_air_level(sinogram), np.quantile(sinogram, [0.01, 0.99])
    return air is not None and low > -0.1 * air and air - low > 3 * (high - air)


def estimate_truncation(sinogram: np.ndarray) -> float:
    """How far the object extends past the detector, in detector half-widths: 0, or from 1/4 to 1 in steps of 1/8.

    `sinogram` has air at 0. The squared chords of a cylinder are a parabola, which is fitted to the outer bins.
    Too large a grid costs as much as too small a one, as the solver moves attenuation into it.
    """
    bins = sinogram.shape[1]
    edge = np.quantile(sinogram[:, [0, -1]], 0.95, axis=0).max() - 3 * estimate_sinogram_noise(sinogram)
    if not 0 < MIN_TRUNCATION * np.median(sinogram.max(1)) < edge * math.sqrt(bins) or bins < MIN_BINS:
        return 0
    squares = np.linspace(-1, 1, bins) ** 2
    slope, intercept = np.polyfit(
        squares[squares > 1 / 3], np.square(sinogram, dtype=float).mean(0)[squares > 1 / 3], 1
    )
    radius = math.sqrt(intercept / max(-slope, intercept / 4)) if intercept > 0 else 2
    return max(math.ceil(8 * (radius - 1)), 2) / 8


def measure_mass_variation(sinogram: np.ndarray) -> float:
    """The fraction of the variation between rows that is in their sums: near 0 for views, which all hold the same mass.

    Identical rows give 0.3, between the values of views and of other axes.
    """
    deviations, floor = sinogram - sinogram.mean(0, dtype=float), 1e-5 * np.ptp(sinogram) + 1e-30
    return float((deviations.mean(1).std() + 0.3 * floor) / (deviations.std() + floor))


def _fit_centre_of_mass(sinogram: np.ndarray, angles: np.ndarray) -> tuple[float, float]:
    """The mean and the residual std of a sinusoid fitted to each view's centre of mass."""
    masses, radians = sinogram.sum(1, dtype=float), np.radians(angles)
    if (masses <= 0).any() or len(angles) < 4:
        return (sinogram.shape[1] - 1) / 2, 0
    centres = sinogram @ np.arange(sinogram.shape[1]) / masses
    design = np.stack([np.ones_like(radians), np.cos(radians), np.sin(radians)], 1)
    coefficients = np.linalg.lstsq(design, centres)[0]
    return float(coefficients[0]), float((centres - design @ coefficients).std())


def _register_opposite_views(sinogram: np.ndarray, angles: np.ndarray) -> float:
    """The axis about which opposite views mirror each other, searched in the middle half of the detector."""
    angles, order = np.unique(angles, return_index=True)
    bins, gaps = sinogram.shape[1], (angles[:, None] - angles) % 360 - 180
    if np.abs(gaps).min() > MAX_OPPOSITE_GAP:
        return (bins - 1) / 2
    pairs = np.argwhere(np.abs(gaps) < np.abs(gaps).min() + 1e-3)
    first, second = pairs[:: math.ceil(len(pairs) / MAX_OPPOSITE_PAIRS)].T
    # Each view of a pair is extrapolated by half of the angular gap, which would otherwise bias the axis.
    sinogram, half_gaps = sinogram[order], gaps[first, second, None] / 2
    slopes = np.gradient(sinogram, angles, axis=0)
    views, opposites = sinogram[first] - half_gaps * slopes[first], sinogram[second] + half_gaps * slopes[second]
    doubled_centres, costs = np.arange(bins // 2, bins + bins // 2), []
    for doubled in doubled_centres:
        overlap = slice(max(doubled - bins + 1, 0), doubled + 1)
        costs.append((views[:, overlap] - opposites[:, overlap][:, ::-1]).var())
    best = int(np.argmin(costs[1:-1])) + 1
    left, middle, right = costs[best - 1 : best + 2]
    return float(doubled_centres[best] + np.clip((left - right) / (2 * (left - 2 * middle + right) + 1e-30), -1, 1)) / 2


def estimate_rotation_axis(sinogram: np.ndarray, angles: np.ndarray) -> float:
    """The bin of the axis, for `angles` in degrees and air at 0. Truncation would bias the centre of mass."""
    if estimate_truncation(sinogram):
        return _register_opposite_views(sinogram, angles)
    return _fit_centre_of_mass(sinogram, angles)[0]


def estimate_arc(sinogram: np.ndarray) -> float:
    """180 degrees, unless a sinusoid over 360 fits the centre of mass at least twice as well."""
    half, full = (_fit_centre_of_mass(sinogram, np.linspace(0, arc, len(sinogram), False))[1] for arc in (180, 360))
    return 360 if full < half / 2 else 180
