"""Nearest rows, and sums weighted by exp(−γ d²) with γ = 1 / (2 bandwidth²).

Weights are always taken relative to the nearest row's, so they cannot all underflow.

The operator expands d² = ‖x‖² + ‖z‖² − 2 x·z about the data's centre, which cancels for a query
that is much nearer to its neighbours than to the centre. Such queries on dense data are redone from
differences. On long dense rows, float32 picks the contenders, and differences rank them.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from scipy.spatial.distance import cdist

from svmcore._native import core
from svmcore._threads import BYTE_COST, in_parts
from svmcore._typing import Array, Matrix
from svmcore.kernels.operator import prepare_weights
from svmcore.kernels.pairwise import dense, in_float32_range, require_finite
from svmcore.kernels.sources import Features, blocks, stays_dense

_CANCELLATION = 1e7  # ‖z − centre‖² may exceed the d² that matter this many times.
_TREE_ROWS, _TREE_GROWTH = 5, 2.5  # A k-d tree beats a sweep from about 5 · 2.5ᵈ rows, ...
_LEAST_TREE_ROWS = 100  # ... if it has a few leaves.
_PROBES = 16  # Rows, and neighbours of each, that tell the data's dimension.
_FEW_QUERIES = 8  # The core gives these a single thread, which waits for memory.
_SHARD_BYTES = 2**23  # Rows that repay a thread of their own, for few queries.
_SPARE, _SPARE_SHARE = 6, 0.25  # Room for more contenders than neighbours.
_CONTENDER_ROWS, _CONTENDER_ENTRIES = 40, 40_000  # Float32 saves as much on these as one costs.
_WIDEST_SCREENED = 4096  # Beyond this, the bound on float32's error leaves most queries in doubt.
_TRIAL_QUERIES, _MOST_DOUBT = 64, 0.3  # So can ties and far clusters, which a trial shows.
_LEAST_NORM = 1e-24  # Added to a squared norm, so that the bound covers underflow too.
_LARGEST_GAMMA = 1e300


class Neighbors(NamedTuple):
    """Squared distances and row numbers, with a row for each query and the nearest first."""

    squared: Array
    rows: Array


def gamma_of(bandwidth: float) -> float:
    return min(0.5 / float(bandwidth) / float(bandwidth), _LARGEST_GAMMA)


def gaussian_weights(squared: Array, gamma: float, least: Array | None = None) -> Array:
    """Return exp(−γ d²) over its largest along the last axis, which is at the `least` d²."""
    least = squared.min(axis=-1, keepdims=True) if least is None else least
    with np.errstate(over="ignore", under="ignore"):
        return np.exp((least - squared) * gamma)


class Summands:
    """A dense or sparse matrix with a row for each row of the data, laid out for many sums."""

    def __init__(self, values: Matrix) -> None:
        self.values, self.packed = values, prepare_weights(values)


class NeighborIndex:
    """The rows of checked data, ready for queries of any k and bandwidth."""

    def __init__(self, X: Matrix) -> None:
        if sparse.issparse(X) and (stays_dense(X) or X.shape[0] * X.shape[1] <= 4 * X.nnz):
            X = X.toarray()
        self.X, self._dense = X, isinstance(X, np.ndarray)
        self._packed: dict[DTypeLike, core.Columns] = {}

    @functools.cached_property
    def _source(self) -> Features:
        return Features(self.X, "distance")

    def _columns(self, dtype: DTypeLike) -> core.Columns:
        if dtype not in self._packed:
            index = np.arange(self.X.shape[0], dtype=np.int32)
            self._packed[dtype] = core.Columns(self._source.points, index, dtype)
        return self._packed[dtype]

    @functools.cached_property
    def _shards(self) -> list[tuple[int, core.Columns]]:
        """Consecutive rows for each thread, with the number of the first."""
        index = np.arange(self.X.shape[0], dtype=np.int32)
        count = min(core.get_threads(), len(index), self.X.nbytes // _SHARD_BYTES)
        parts = np.array_split(index, count)
        return [(p[0], core.Columns(self._source.points, p, np.float64)) for p in parts]

    @functools.cached_property
    def _tree(self) -> core.Tree:
        return core.Tree(self.X)

    def fill_of(self, Z: Matrix) -> int:
        """Return how many entries a search may add to each row of Z."""
        if not sparse.issparse(Z):
            return 0
        return Z.shape[1] if self._dense else self._source.fill

    def _queries(self, Z: Matrix) -> tuple[core.Points, Array, core.Columns]:
        index = np.arange(Z.shape[0], dtype=np.int32)
        return self._source.rows(Z), index, self._columns(np.float64)

    def _norms(self, Z: Matrix) -> Array:
        """Return ‖z − centre‖² for each query."""
        first = np.zeros((Z.shape[0], 1), dtype=np.int32)
        return core.chosen_distances(self._source.centre[None], dense(Z), first)[:, 0]

    def _resolution(self, Z: Matrix) -> Array:
        """Return the least d² that the expansion gives accurately for each query."""
        return self._norms(Z) / _CANCELLATION

    @functools.cached_property
    def _tree_pays(self) -> bool:
        """Whether the rows are many for their dimension, which is often below their width."""
        n_rows, n_features = self.X.shape
        if not self._dense or n_rows < _LEAST_TREE_ROWS:
            return False
        affordable = math.log(n_rows / _TREE_ROWS, _TREE_GROWTH)
        if not n_features / 3 < affordable < n_features:
            return affordable >= n_features
        # Levina and Bickel (2004): the mean of log(farthest distance / distance) is 1 / dimension.
        probes = self.X[:: n_rows // _PROBES]
        squared = core.nearest(*self._queries(probes), _PROBES)[0][:, 1:]
        logs = np.log(require_finite(squared)[(squared > 0).all(axis=1)])
        spread = (logs[:, -1:] - logs[:, :-1]).mean() if len(logs) else 0.0
        dimension = 2 / spread if spread > 0 else n_features
        return (n_features + 2 * min(dimension, n_features)) / 3 < affordable

    def _search_tree(self, Z: Matrix, k: int) -> Neighbors:
        squared, index = self._tree.nearest(dense(Z), k)
        return Neighbors(require_finite(squared), index)

    def _sweep(self, Z: Matrix, k: int) -> Neighbors:
        """Compare with every row. Threads share the queries, or if those are few, the rows."""
        large = self._dense and self.X.nbytes >= 2 * _SHARD_BYTES
        if not large or Z.shape[0] > _FEW_QUERIES or core.get_threads() == 1:
            return Neighbors(*core.nearest(*self._queries(Z), k))
        queries = self._source.rows(Z), np.arange(Z.shape[0], dtype=np.int32)
        shards = self._shards

        def search(first: int, columns: core.Columns) -> Neighbors:
            squared, index = core.nearest(*queries, columns, min(k, columns.count))
            return Neighbors(squared, index + first)

        cost = BYTE_COST * self.X.nbytes
        found = in_parts(lambda p: [search(*shard) for shard in shards[p]], len(shards), cost)
        squared, index = map(np.hstack, zip(*itertools.chain(*found), strict=True))
        best = np.argsort(squared, axis=1, kind="stable")[:, :k]
        return Neighbors(np.take_along_axis(squared, best, 1), np.take_along_axis(index, best, 1))

    def _search_exactly(self, Z: Matrix, k: int) -> Neighbors:
        squared, index = self._sweep(Z, k)
        require_finite(squared)
        if self._dense and (unsure := squared[:, -1] < self._resolution(Z)).any():
            squared[unsure], index[unsure] = self._search_tree(Z[unsure], k)
        return Neighbors(squared, index)

    def _screen(self, Z: Array, k: int, room: int) -> tuple[Neighbors, float]:
        """Search in float32 first. Also return the share of queries that it did not settle."""
        points = self._source.rows(Z)
        if not in_float32_range(max(points.largest_norm, self._source.points.largest_norm) ** 0.5):
            return self._search_exactly(Z, k), 1.0
        queries = np.arange(len(Z), dtype=np.int32)
        rough, index = core.nearest(points, queries, self._columns(np.float32), room)
        # Each addition may cost d² a roundoff of (‖x‖ + ‖z‖)², and ‖x‖ ≤ ‖z‖ + d about the centre.
        # An epsilon covers both sides of a comparison, and a tenth more that d is rough too.
        lengths = 2 * np.sqrt(self._norms(Z) + _LEAST_NORM) + np.sqrt(rough[:, k - 1])
        limits = rough[:, k - 1] + 1.1 * (Z.shape[1] + 5) * np.finfo(np.float32).eps * lengths**2
        unsure = rough[:, -1] <= limits
        index[(rough > limits[:, None]) | unsure[:, None]] = -1
        squared = core.chosen_distances(self.X, Z, index)
        best = np.lexsort((index, squared))[:, :k]
        squared, index = np.take_along_axis(squared, best, 1), np.take_along_axis(index, best, 1)
        if unsure.any():
            squared[unsure], index[unsure] = self._search_exactly(Z[unsure], k)
        return Neighbors(squared, index), float(unsure.mean())

    def _screening_pays(self, Z: Matrix, room: int) -> bool:
        X, n_features = self.X, self.X.shape[1]
        if not (self._dense and X.flags.c_contiguous and isinstance(Z, np.ndarray)):
            return False
        large = X.size >= room * (_CONTENDER_ROWS * n_features + _CONTENDER_ENTRIES)
        suitable = len(Z) > _FEW_QUERIES and n_features <= _WIDEST_SCREENED
        return large and suitable and not self._source.compressed

    def nearest(self, Z: Matrix, k: int) -> Neighbors:
        """Return the k nearest rows of each query, or all rows if there are fewer."""
        k = min(k, self.X.shape[0])
        if self._tree_pays:
            return self._search_tree(Z, k)
        room = k + _SPARE + int(_SPARE_SHARE * k)
        if not self._screening_pays(Z, room):
            return self._search_exactly(Z, k)
        if len(Z) <= 16 * _TRIAL_QUERIES:
            return self._screen(Z, k, room)[0]
        first, doubt = self._screen(Z[:_TRIAL_QUERIES], k, room)
        Z = Z[_TRIAL_QUERIES:]
        rest = self._screen(Z, k, room)[0] if doubt < _MOST_DOUBT else self._search_exactly(Z, k)
        return Neighbors(*map(np.vstack, zip(first, rest, strict=True)))

    def squared_distances(self, Z: Matrix) -> Array:
        """Return d² from each query to every row."""
        if self._dense:
            return require_finite(cdist(dense(Z), self.X, "sqeuclidean"))
        return require_finite(-2 * core.block(("linear", 1, 1, 0), *self._queries(Z)))

    def gaussian_sums(self, Z: Matrix, gamma: float, summands: Summands) -> Array:
        """Return ``gaussian_weights(squared_distances(Z), gamma) @ values``, in little memory."""
        sums = require_finite(core.shifted_sums(*self._queries(Z), gamma, summands.packed))
        if not self._dense or not gamma:
            return sums
        resolution = self._resolution(Z)
        unsure = np.flatnonzero(resolution > 1 / gamma)
        if len(unsure):
            unsure = unsure[self.nearest(Z[unsure], 1).squared[:, 0] < resolution[unsure]]
        for part in blocks(len(unsure), self.X.shape[0]):
            rows = unsure[part]
            sums[rows] = gaussian_weights(self.squared_distances(Z[rows]), gamma) @ summands.values
        return sums
