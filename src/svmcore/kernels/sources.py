"""Where kernel values come from: features, a precomputed table or a Python function.

A source holds the points that are the columns of K, and turns new data into rows to go with them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import _num_samples

from svmcore._native import core
from svmcore._threads import row_major
from svmcore._typing import Array, Input, Matrix
from svmcore._validation import check_matrix

_SAMPLE_ROWS = 63  # Enough for a median and a density; odd, so that the median is an entry.
SMALL_ENTRIES = 2**16  # Up to here the layout does not matter, and dense is simpler.
SHORT_ROW = 128  # Features that cost about as much to fill in as a sparse row's overhead.
BATCH_VALUES = 2**22  # Queries go in batches whose temporaries hold about this many numbers.
_BLOCK_ENTRIES = 2**20  # The same, where several temporaries of that size are alive.
_DISTANT_CENTRE = 1e3  # In kernel widths: rounding x − c then shows in the 13th digit of K.
_SLOTS_PER_SEARCH = 8  # A table with so many slots for each search is quicker, and small beside X.
_STRIP_ROWS, _MOST_STRIPS = 96, 8  # A function's symmetric block takes a call for each strip.
_DIAGONAL_ROWS = 128  # Rows given to a kernel function at a time, to learn its diagonal.


class Source(Protocol):
    points: core.Points
    #: How many entries `rows` may add to each row of a sparse matrix.
    fill: int

    def rows(self, X: Input) -> core.Points:
        """Return the points of other data, to stand as rows against these columns."""


def densify_small(X: Matrix) -> Matrix:
    """Return small sparse data as an array, so that it gives exactly the dense result."""
    return X.toarray() if sparse.issparse(X) and X.shape[0] * X.shape[1] <= SMALL_ENTRIES else X


def stays_dense(X: Matrix) -> bool:
    """Whether X is so small and narrow that its zeros, and those of any query, save nothing."""
    return bool(X.shape[0] * X.shape[1] <= SMALL_ENTRIES and X.shape[1] <= SHORT_ROW)


def _sparse_pays(stored_per_row: float, n_features: int) -> bool:
    """A stored entry costs about three dense ones, and the sparse loop has an overhead."""
    return 3 * stored_per_row + 8 < n_features


def sample_rows(X: Matrix) -> Matrix:
    return X[:: max(1, X.shape[0] // _SAMPLE_ROWS)][:_SAMPLE_ROWS]


def _median_centre(sample: Matrix) -> tuple[Array, float, float]:
    """Return each feature's median in a sample, and the non-zeros per row with and without it.

    A median ignores outliers, and leaves one-hot columns mostly zero even when standardised.
    """
    (n_rows, n_features), common, rare = sample.shape, slice(None), 0
    if sparse.issparse(sample):
        features, counts = np.unique(sample.indices, return_counts=True)
        common, rare = features[2 * counts >= n_rows], counts[2 * counts < n_rows].sum()
        sample = sample[:, common].toarray()
    centre = np.zeros(n_features)
    centre[common] = np.sort(sample, axis=0)[n_rows // 2]
    centred = np.count_nonzero(sample != centre[common])
    return centre, (rare + centred) / n_rows, (rare + np.count_nonzero(sample)) / n_rows


def _choose_centre(X: Matrix, metric: str, gamma: float, small: bool) -> tuple[Array, float]:
    """Return the centre, and the entries that a row would cost on the sparse path."""
    sample = sample_rows(X)
    centre, stored, plain = _median_centre(sample)
    # Products lose digits to a centre, so they take one only for the zeros that it makes.
    if metric == "product" and (small or 2 * stored > min(plain, X.shape[1] / 2)):
        return np.zeros(X.shape[1]), plain
    distant = np.abs(centre) * gamma**0.5 > _DISTANT_CENTRE
    if distant.any():
        # x − c is exact for x between c/2 and 2c. Rows nearer to zero, as beside a sentinel of
        # 1e14, would lose the digits that tell them apart.
        ends = np.vstack([X.min(0).toarray(), X.max(0).toarray()]) if sparse.issparse(X) else X
        nearest = np.where(centre > 0, ends.min(axis=0), -ends.max(axis=0))
        centre[distant & (nearest < np.abs(centre) / 2)] = 0.0
    return centre, stored


class _Csr(NamedTuple):
    """What the core reads of a CSR matrix. SciPy's constructor takes longer than a prediction."""

    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]
    dtype: Any = np.float64
    format: str = "csr"

    def toarray(self) -> Array:
        return sparse.csr_array(self[:3], shape=self.shape).toarray()


def _places(used: Array, features: Array, n_features: int) -> Array:
    """Return each feature's place in the sorted array `used`, or −1."""
    if not len(used):
        return np.full(len(features), -1)
    if n_features <= _SLOTS_PER_SEARCH * len(features):
        table = np.full(n_features, -1, dtype=np.int32)
        table[used] = np.arange(len(used))
        return table[features]
    places = np.searchsorted(used, features)
    return np.where(used.take(places, mode="clip") == features, places, -1)


class Features:
    """Rows of numbers, stored dense or compressed, whichever the operator is faster on."""

    def __init__(self, X: Matrix, metric: str, gamma: float = 0.0) -> None:
        self.metric = metric
        self._used: Array | None = None
        small = X.shape[0] * X.shape[1] <= SMALL_ENTRIES
        X = densify_small(X)
        if sparse.issparse(X) and X.shape[1] > X.nnz + SMALL_ENTRIES:
            self._used = np.unique(X.indices)
            narrow = self._narrowed(X)
            X = sparse.csr_array(narrow[:3], shape=narrow.shape)
        self.centre, stored = _choose_centre(X, metric, gamma, small)
        self.compressed = not stays_dense(X) and _sparse_pays(stored, X.shape[1])
        self.fill = int(np.count_nonzero(self.centre)) if self.compressed else X.shape[1]
        self.points = self._points(X)

    def _narrowed(self, X: Matrix) -> _Csr:
        """Drop the features that no column uses, but for their length, kept as one more feature."""
        assert self._used is not None
        X = sparse.csr_array(X) if isinstance(X, np.ndarray) else X
        n_rows, n_used = X.shape[0], len(self._used)
        row = np.repeat(np.arange(n_rows), X.indptr[1:] - X.indptr[:-1])
        place = _places(self._used, X.indices, X.shape[1])
        known = place >= 0
        rest = np.bincount(row, np.where(known, 0.0, X.data.astype(np.float64)) ** 2, n_rows)
        kept = np.flatnonzero(known)
        starts = np.searchsorted(kept, X.indptr) + np.arange(n_rows + 1)
        values, features = np.empty(starts[-1]), np.full(starts[-1], n_used)
        at = np.arange(len(kept)) + row[kept]
        values[at], features[at], values[starts[1:] - 1] = X.data[kept], place[kept], np.sqrt(rest)
        return _Csr(values, features, starts, (n_rows, n_used + 1))

    def _points(self, X: Matrix) -> core.Points:
        if not self.compressed and not isinstance(X, np.ndarray):
            X = X.toarray()
        return core.points_from_matrix(row_major(X), self.centre, self.metric, self.compressed)

    def rows(self, X: Matrix) -> core.Points:
        return self._points(X if self._used is None else self._narrowed(X))


class PlainRows:
    """Dense rows under a metric that gains nothing from a centre or from zeros.

    They may be a kernel function's data, which nothing else has checked.
    """

    def __init__(self, X: Input, metric: str) -> None:
        self._metric = metric
        self.data = self._checked(X)
        self.fill = self.data.shape[1]
        self._origin = np.zeros(self.fill)
        self.points = core.points_from_matrix(self.data, self._origin, metric, False)

    def _checked(self, X: Input) -> Array:
        X = check_matrix(X)
        X = X.toarray() if sparse.issparse(X) else X
        if self._metric == "chi squared" and X.min() < 0:
            raise ValueError(
                "Negative values in data passed to a chi-squared kernel. Pass counts or shares, "
                "or use MinMaxScaler(clip=True)."
            )
        return X

    def rows(self, X: Input) -> core.Points:
        X = self._checked(X)
        if X.shape[1] != len(self._origin):
            raise ValueError(
                f"X has {X.shape[1]} features, but the kernel is expecting {len(self._origin)}."
            )
        return core.points_from_matrix(X, self._origin, self._metric, False)


class Table:
    """A precomputed square matrix, read where it lies."""

    fill = 0

    def __init__(self, K: Array) -> None:
        # K is symmetric, so walk each column along whichever axis is contiguous.
        along_rows = abs(K.strides[1]) < abs(K.strides[0])
        diagonal = np.array(K.diagonal(), dtype=np.float64)
        self.points = core.points_from_table(K.T if along_rows else K, diagonal)

    def rows(self, X: Array) -> core.Points:
        return core.points_from_table(X)


def call_kernel(function: Callable[[Any, Any], Any], A: Input, B: Input) -> Array:
    """Return ``function(A, B)`` as a checked float64 array."""
    K = function(A, B)
    K = np.asarray(K.toarray() if sparse.issparse(K) else K, dtype=np.float64)
    expected = (_num_samples(A), _num_samples(B))
    if K.shape != expected:
        raise ValueError(
            f"The kernel function returned shape {K.shape} for {expected[0]} and {expected[1]} "
            f"rows. kernel(A, B) must return one value for each pair of rows: shape {expected}."
        )
    if not np.isfinite(K).all():
        raise ValueError(
            "The kernel function returned NaN or infinity. Scale the data or change the kernel."
        )
    return K


def take_rows(X: Input, index: Array | slice) -> Input:
    """Return the chosen rows of an array, sparse matrix, DataFrame or list."""
    return X[index] if isinstance(X, np.ndarray) else _safe_indexing(X, index)


def blocks(count: int, width: int, most: int = _BLOCK_ENTRIES) -> Iterator[slice]:
    """Split `count` queries so that temporaries of this width hold about `most` numbers."""
    step = max(1, most // width)
    return (slice(start, start + step) for start in range(0, count, step))


def in_batches(function: Callable[[Input], Array], X: Input, width: int) -> Array:
    """Return ``function(X)``, by batches of rows that each need `width` temporary numbers."""
    n_rows = len(X) if type(X) is np.ndarray else _num_samples(X)
    if n_rows * width <= BATCH_VALUES:
        return function(X)
    parts = blocks(n_rows, width, BATCH_VALUES)
    return np.concatenate([function(take_rows(X, part)) for part in parts])


class Function:
    """A Python function, called on blocks of any indexable data."""

    fill = 0

    def __init__(self, X: Input, function: Callable[[Any, Any], Any], diagonal: bool) -> None:
        self._X, self._function = X, function
        self.points = self._points(X, self._diagonal() if diagonal else None)

    def _diagonal(self) -> Array:
        index = np.arange(_num_samples(self._X))
        parts = np.split(index, index[_DIAGONAL_ROWS::_DIAGONAL_ROWS])
        blocks = (take_rows(self._X, part) for part in parts)
        return np.concatenate([call_kernel(self._function, A, A).diagonal().copy() for A in blocks])

    def symmetric_block(self, index: Array, dtype: DTypeLike) -> Array:
        """Return the matrix of these rows, from a few calls that cover little more than half."""
        K = np.empty((len(index), len(index)), dtype)
        step = _STRIP_ROWS * -(-len(index) // (_MOST_STRIPS * _STRIP_ROWS))
        for start in range(0, len(index), step):
            strip = slice(start, start + step)
            A, B = take_rows(self._X, index[strip]), take_rows(self._X, index[start:])
            values = call_kernel(self._function, A, B)
            K[start:, strip], K[strip, start:] = values.T, values
        return K.T

    def _points(self, X: Input, diagonal: Array | None = None) -> core.Points:
        function, columns_from = self._function, self._X

        def evaluate(rows: Array, columns: Array) -> Array:
            return call_kernel(function, take_rows(X, rows), take_rows(columns_from, columns))

        return core.points_from_function(evaluate, _num_samples(X), diagonal)

    def rows(self, X: Input) -> core.Points:
        return self._points(X)
