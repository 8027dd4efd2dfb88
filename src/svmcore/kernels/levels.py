"""Features on a common grid of at most 256 levels, such as pixels, counts or fingerprints.

Most x86 CPUs multiply bytes up to four times as fast as float32, and the sums are exact. With two
levels, of which the upper is the rarer, any CPU can count distances in bytes. A sample suggests the
grid; the core checks every entry against it.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import sparse

from svmcore._native import core
from svmcore._threads import row_major
from svmcore._typing import Array, Matrix
from svmcore.kernels.sources import SMALL_ENTRIES, Features, sample_rows

_LEAST_FEATURES = 48  # With fewer, the exponential and the solver's own work hide the gain.
_STORED_COST = 2  # Of an entry on the sparse path, in dense float32 features.
_LARGEST_BYTE = 255
_STEPS = 1e-6, 1e6  # Squares of steps in this range, times any sum of bytes, fit float32.


def _grid(sample: Array) -> tuple[float, float] | None:
    """Return the least value and the step between values, if the sample may lie on a grid."""
    if len(np.unique(sample[0])) > _LARGEST_BYTE + 1:
        return None
    levels, counts = np.unique(sample, return_counts=True)
    if _STORED_COST * (sample.size - counts.max()) < sample.size / core.byte_speed():
        return None
    with np.errstate(all="ignore"):
        levels = levels.astype(np.float64)
        span = levels[-1] - levels[0]
        n_steps = np.round(span / np.diff(levels).min())
    fits = n_steps <= _LARGEST_BYTE and _STEPS[0] < span / n_steps < _STEPS[1]
    return (levels[0], span / n_steps) if fits else None


def _binary_grid(sample: Matrix) -> tuple[float, float] | None:
    """Return the same, if the sample has two values and the larger is the rarer."""
    is_sparse = sparse.issparse(sample)
    values, least = (sample.data, 0.0) if is_sparse else (sample, float(sample.min()))
    upper = values[values != least]
    if not 0 < len(upper) / sample.shape[0] <= min(sample.shape[1] / 2, core.MOST_ONES):
        return None
    step = float(upper[0]) - least
    return (least, step) if (upper == upper[0]).all() and _STEPS[0] < step < _STEPS[1] else None


class Levels:
    """Rows that the core also holds as bytes. `binary` ones are compressed."""

    def __init__(
        self, X: Matrix, metric: str, gamma: float, least: float, step: float, binary: bool = False
    ) -> None:
        self._X, self._gamma, self._binary = X, gamma, binary
        self._centre, self._metric, self._step = np.full(X.shape[1], least), metric, step
        self.points, self.fill = self._points(X, 64), X.shape[1]

    @classmethod
    def of(cls, X: Matrix, metric: str, gamma: float) -> Levels | None:
        """Return the source if X lies on a grid and that pays."""
        if X.shape[0] * X.shape[1] <= SMALL_ENTRIES:
            return None
        countable = metric == "distance" and X.shape[1] <= core.MOST_BINARY_FEATURES
        if countable and (grid := _binary_grid(sample_rows(X))):
            source = cls(X, metric, gamma, *grid, binary=True)
            if source.points.byte_precision:
                return source
        if sparse.issparse(X) or X.shape[1] < _LEAST_FEATURES or core.byte_speed() == 1:
            return None
        grid = _grid(sample_rows(X))
        if grid is None or (metric != "distance" and grid[0] != 0):
            return None
        source = cls(X, metric, gamma, *grid)
        return source if source.points.byte_precision else None

    @cached_property
    def as_floats(self) -> Features:
        """The same rows, as columns for data that leaves the grid."""
        return Features(self._X, self._metric, self._gamma)

    def _points(self, X: Matrix, precision: int) -> core.Points:
        layout = self._centre, self._metric, self._binary
        return core.points_from_bytes(row_major(X), *layout, self._step, precision)

    def rows(self, X: Matrix) -> core.Points:
        """Return points that use bytes as these do, or else rows for `as_floats`."""
        if self._binary or isinstance(X, np.ndarray):
            points = self._points(X, self.points.byte_precision)
            if points.byte_precision == self.points.byte_precision:
                return points
        return self.as_floats.rows(X)
