"""Parallel-beam and fan-beam scan geometry, with lengths in units of detector bins."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class CTGeometry:
    """At angle 0 the rays run up the columns, and the bins from left to right. Angles increase anticlockwise."""

    height: int
    width: int
    angles: tuple[float, ...]  # in degrees
    bins: int
    centre: float  # the bin of the rotation axis
    pixel: float = 1.0  # the pixel size
    axis_shift: int = 0  # of the axis from the image centre, down and to the right, in half pixels: 0 or 1
    source: float | None = None  # distance from the axis, for a fan beam
    detector: float = 0.0  # distance from the axis, for a fan beam
    has_strips: bool = False  # whether a bin integrates over a strip of its width; otherwise, Joseph's method

    @property
    def magnification(self) -> float:
        return 1 if self.source is None else 1 + self.detector / self.source

    def get_grid(self) -> tuple[np.ndarray, np.ndarray]:
        """The y coordinate of each row and the x coordinate of each column, relative to the axis."""
        rows, columns = (
            self.pixel * (np.arange(size) - (size - 1 + self.axis_shift) / 2) for size in (self.height, self.width)
        )
        return -rows, columns

    def get_rays(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rays through detector `positions`, which are relative to `centre`.

        Returns the unit normals, as x + iy, and the signed distances from the axis, both (views, positions).
        """
        fan_angles = np.arctan(positions / (self.detector + (self.source or math.inf)))
        normals = np.exp(1j * (np.radians(self.angles)[:, None] - fan_angles))
        distances = positions if self.source is None else self.source * np.sin(fan_angles)
        return normals, np.broadcast_to(distances, normals.shape)
