"""Tests for amplified noise and ringing, on one patch of a deblurred image."""

from torch import Tensor

from acdc_exp.core.tensors import apply_gaussian_filter
from acdc_exp.estimation.image_statistics import measure_ringing

MAX_RINGING = 0.27  # of `measure_ringing`; most scenes have under 0.2
DETAIL_STD = 8  # in pixels, of the low-pass that separates detail from the rest
SMALL_PIXEL_COUNT = 200 * 200  # below it the noise estimate is less certain, and a retry costs little
# Ratios of RMS changes. Without the retries that they trigger, one development image loses 12 dB.
LARGE_UPDATE_RATIO, SENSITIVITY_RATIO, AMPLIFICATION_RATIO = 1.1, 0.38, 0.5
BLEND_WEIGHTS = (1, 0.7, 0.5, 0.3, 0.15)  # of the sharpening, to be kept


def _measure_distance(one: Tensor, other: Tensor) -> float:
    return float((one - other).std())


class ArtifactMetrics:
    """Its methods take that patch of results. Of two, the second was solved at about twice the noise level."""

    def __init__(self, y: Tensor, square: tuple[slice, slice]) -> None:
        self.y = seen = y[(..., *square)]
        self.max_ringing = max(
            MAX_RINGING, measure_ringing(apply_gaussian_filter(seen, 1)) + 0.03
        )  # a periodic scene has such an autocorrelation too
        self.detail = float((seen - apply_gaussian_filter(seen, DETAIL_STD)).std())
        self.usual_change = self.detail if y[0, 0].numel() < SMALL_PIXEL_COUNT else float(seen.std((2, 3)).mean())

    def has_ringing(self, image: Tensor) -> bool:
        return measure_ringing(image) > self.max_ringing

    def find_ringing_free_weight(self, plain: Tensor, sharp: Tensor) -> float:
        """How far one can go from the plain image to the sharp one without ringing."""
        return next(
            (weight for weight in BLEND_WEIGHTS if measure_ringing(plain.lerp(sharp, weight)) <= self.max_ringing), 0
        )

    def is_large_update(self, image: Tensor) -> bool:
        return _measure_distance(image, self.y) > LARGE_UPDATE_RATIO * self.usual_change

    def is_sensitive(self, first: Tensor, second: Tensor) -> bool:
        """A scene's own stripes stay as the level rises; a wrong kernel's echoes do not."""
        return _measure_distance(first, second) > SENSITIVITY_RATIO * self.detail

    def is_noise_amplified(self, first: Tensor, second: Tensor) -> bool:
        """Whether much of the change goes with the level, as noise does. True detail mostly stays."""
        return self.is_sensitive(first, second) and (
            _measure_distance(first, second) > AMPLIFICATION_RATIO * _measure_distance(first, self.y)
        )
