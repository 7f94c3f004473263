"""The linear map of DICOM, FITS and NIfTI from stored values to physical ones: slope · stored + intercept."""

from collections.abc import Sequence

import numpy as np

INTEGER_DTYPES = tuple(map(np.dtype, ("i1", "u2", "i2", "u4", "i4", "u8", "i8")))


def _get_integer_range(dtype: np.dtype, bits: int | None = None) -> tuple[int, int]:
    level_count = 2 ** (bits or 8 * dtype.itemsize)
    return (0, level_count - 1) if dtype.kind == "u" else (-level_count // 2, level_count // 2 - 1)


class Rescale:
    """Physical values are integers where the map only adds an integer, so that nothing is rounded twice.

    stored_dtype: with the file's byte order.
    coefficients: (slope, intercept) of each page, or one pair for all pages.
    no_data_range: the stored values that mark missing samples, as (lowest, highest). All decode to `no_data`.
    bits: the number of bits of `stored_dtype` that may be used.
    """

    def __init__(
        self,
        stored_dtype: np.dtype,
        coefficients: Sequence[tuple[float, float]],
        no_data_range: tuple[float, float] | None = None,
        bits: int | None = None,
    ) -> None:
        if not np.isfinite(coefficients).all() or any(slope == 0 for slope, _ in coefficients):
            raise ValueError("its header has a slope of 0, or a slope or intercept that is not finite")
        self.stored_dtype, self.coefficients, self.no_data_range = stored_dtype, coefficients, no_data_range
        self.stored_range = _get_integer_range(stored_dtype, bits) if stored_dtype.kind in "ui" else None
        self.dtype = self._choose_dtype()
        self.no_data = self._apply(np.array(no_data_range, stored_dtype), 0)[0].item() if no_data_range else None

    def _choose_dtype(self) -> np.dtype:
        slope, intercept = self.coefficients[0]
        if self.stored_range and set(self.coefficients) == {(1, round(intercept))}:
            low, high = (end + int(intercept) for end in self.stored_range)
            for dtype in (self.stored_dtype.newbyteorder("="), *INTEGER_DTYPES):
                if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
                    return dtype
        # With a large intercept, float32 could not tell neighbouring stored values apart.
        return np.promote_types(self.stored_dtype, np.float64 if abs(intercept / slope) > 2**20 else np.float32)

    def _apply(self, stored: np.ndarray, index: int) -> np.ndarray:
        slope, intercept = self.coefficients[index % len(self.coefficients)]
        if self.dtype.kind == "f":
            return (stored * np.float64(slope) + intercept).astype(self.dtype)
        return stored.astype(self.dtype) + int(intercept)  # modular arithmetic, and the sum is in range

    def decode(self, stored: np.ndarray, index: int) -> np.ndarray:
        """The physical values of page `index`, with the shape of `stored`."""
        values = self._apply(stored, index)
        if self.no_data_range:
            values[(stored >= self.no_data_range[0]) & (stored <= self.no_data_range[1])] = self.no_data
        return values

    def encode(self, values: np.ndarray, index: int) -> bytes:
        """The stored bytes of page `index`, in C order. Integers are rounded and clipped to the stored range."""
        slope, intercept = self.coefficients[index % len(self.coefficients)]
        if self.stored_range and self.dtype.kind != "f":
            low, high = (end + int(intercept) for end in self.stored_range)
            stored = values.clip(low, high) - int(intercept)
        else:
            stored = (values - np.float64(intercept)) / slope
            stored = stored.round().clip(*self.stored_range) if self.stored_range else stored
        stored = stored.astype(self.stored_dtype, order="C")
        if self.no_data_range:
            stored[values == self.no_data] = self.no_data_range[0]
        return stored.tobytes()
