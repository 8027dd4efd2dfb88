"""The symmetric matrix K over chosen rows, as iterative solvers use it: many products, few copies.

Each entry serves its mirror image too. Cheap ones are recomputed in every product. Costly ones come
in tiles, which are kept while a budget lasts. A narrow RBF kernel is held as a sparse matrix. A
*rough* product may use float32; solvers search with it and check with exact ones. Costs count the
float64 operations that a large matrix product does in the same time.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from svmcore._threads import (
    BYTE_COST,
    combinations,
    inner_products,
    products_in_parts,
    sparse_product,
)
from svmcore._typing import Array, Matrix
from svmcore.kernels import KernelOperator
from svmcore.kernels.pairwise import fits_float32, require_finite
from svmcore.kernels.products import product_matrix
from svmcore.solvers.low_rank import LowRank, kernel_diagonal, pivoted_cholesky

_TRANSFORM_COST = 28  # An exponential, tanh or power.
_FUNCTION_COST = 2000  # A kernel that Python or scikit-learn evaluates; a low guess.
_SPARSE_COST = 6  # A stored feature.
_STORED_COST, _ROW_ENTRIES = 30, 50  # A sparse K's entry; a solver's work on a row, in those.
_FEATURE_COSTS = {None: 2, "city block": 5, "chi squared": 30}  # Of a dense one, by plain metric.
_TILED_FROM = 130  # Entries that cost more than this are quicker to keep than to recompute.
_EXACT_FROM = 600  # From this cost, float64 tiles beat float32 ones and a few exact products.
_ALWAYS_EXACT = 500  # Rows whose products cost less than the Python around them.
_WHOLE_FROM = 500  # From this cost, a small matrix is computed and kept in one piece.
_WHOLE_ROWS = 2000  # Each thread of a product holds a matrix of this order, 32 MB.
_TILE_ROWS = 1024  # A tile stays in the last-level cache between its two products.
_PASSING_TILES = 8  # Tiles that are not kept wait until they can share the threads.
_TILE_BYTES = 600 * 2**20  # The budget for kept tiles.
_FACTOR_BYTES = 640 * 2**20  # The budget for a low-rank factor.
_FLOAT32_ERROR = 5e-7  # Of an entry, as a share of the largest.

_Tile: TypeAlias = tuple[slice, slice, Array]


class Gram:
    """``K[rows][:, rows]`` of an operator; None means all rows.

    It keeps its tiles, so one object should serve all solves with the same kernel and rows.
    """

    def __init__(self, operator: KernelOperator, rows: Array | None = None) -> None:
        self.operator, self._chosen = operator, rows
        self.rows = (
            np.arange(operator.shape[0], dtype=np.int32) if rows is None else rows.astype(np.int32)
        )
        self.size = len(self.rows)
        name, X = operator.kernel.name, operator.data
        self.is_linear, self._whole_table = name == "linear", name == "precomputed" and rows is None
        if operator.kernel.is_builtin:
            metric = operator.kernel.plain_metric
            skips_zeros = sparse.issparse(X) and not metric
            depth = _SPARSE_COST * X.nnz / X.shape[0] if skips_zeros else math.inf
            width = _FEATURE_COSTS[metric] * X.shape[1]
            self.entry_cost = min(depth, width) + _TRANSFORM_COST
        else:
            self.entry_cost = _FUNCTION_COST if callable(name) else 8 * BYTE_COST
        self._tiled = self.entry_cost >= _TILED_FROM
        self._kept: list[_Tile] = []  # The first of `_lower_tiles`.

    @functools.cached_property
    def diagonal(self) -> Array:
        return require_finite(kernel_diagonal(self.operator, self.rows))

    @functools.cached_property
    def scale(self) -> float:
        """The largest entry, if K is positive semi-definite."""
        return float(np.abs(self.diagonal).max()) or 1.0

    @functools.cached_property
    def _sparse(self) -> Matrix | None:
        if self._is_small or self.size <= _ALWAYS_EXACT:
            return None
        return self.operator.sparse_block(self._chosen, _TILE_BYTES / 2)  # It is copied once.

    @functools.cached_property
    def rough_error(self) -> float:
        """About ‖rough product − exact product‖ for a unit vector; 0 if they are the same."""
        keeps_exact = self.entry_cost >= _EXACT_FROM and 4 * self.size**2 <= _TILE_BYTES
        cheap = self.is_linear or self.size <= _ALWAYS_EXACT or self._sparse is not None
        if cheap or keeps_exact or not fits_float32(self.operator, self.scale):
            return 0.0
        return _FLOAT32_ERROR * self.scale * math.sqrt(self.size)

    def product_cost(self, n_columns: int) -> float:
        """Return the cost of one rough product."""
        if self.is_linear:
            return self.size * self.entry_cost * (8 * BYTE_COST + 2 * n_columns)
        if self._sparse is not None:
            return (self._sparse.nnz + _ROW_ENTRIES * self.size) * _STORED_COST * (1 + n_columns)
        entries, itemsize = float(self.size) ** 2, 4 if self.rough_error else 8
        if not self._tiled:
            return entries * (self.entry_cost / 2 + 2 * n_columns) * itemsize / 8
        missing = max(0.0, 1 - _TILE_BYTES / (entries * itemsize / 2))
        return entries * itemsize * (BYTE_COST + n_columns / 4 + missing * self.entry_cost / 16)

    @property
    def largest_rank(self) -> int:
        return max(1, min(self.size, _FACTOR_BYTES // (8 * self.size)))

    def low_rank(self, max_rank: int, tolerance: float, weights: Array | None = None) -> LowRank:
        """Return `pivoted_cholesky` of this matrix, within the memory budget."""
        rank = min(max_rank, self.largest_rank)
        return pivoted_cholesky(
            self.operator, rank, tolerance, self.rows, weights=weights, diagonal=self.diagonal
        )

    def _lower_tiles(self) -> Iterator[tuple[slice, slice]]:
        # Tiles on the diagonal are computed whole, so small matrices get small ones.
        step = min(_TILE_ROWS, 128 * math.ceil(self.size / 1024))
        for i in range(0, self.size, step):
            for j in range(0, i + 1, step):
                yield slice(i, i + step), slice(j, j + step)

    @property
    def _is_small(self) -> bool:
        """Whether the rows are few, and so long or sparse that K is best computed in one piece."""
        operator = self.operator
        plain = operator.kernel.is_builtin and operator.origin is None
        costly = self.entry_cost >= _WHOLE_FROM or sparse.issparse(operator.data)
        return plain and costly and self.size <= _WHOLE_ROWS

    @functools.cached_property
    def _stored(self) -> Array | None:
        return self.dense().T if self._is_small else None

    def dense(self, dtype: DTypeLike = np.float64) -> Array:
        """Return the whole matrix as a new column-major array."""
        operator = self.operator
        if dtype == np.float64 and self._is_small:
            K = product_matrix(operator.kernel, self.features, self.features, inner_products)
            if K is not None:
                return K.T
        if operator.kernel.name == "precomputed":
            return require_finite(operator.block(self._chosen, self._chosen, dtype))
        return require_finite(operator.symmetric_block(self._chosen, dtype))

    def product(self, V: Array, rough: bool = False) -> Array:
        """Return K V for a matrix V."""
        if self.is_linear:
            X = self.features
            if sparse.issparse(X):
                return X @ (X.T @ V)
            return combinations(inner_products(V.T, X.T), X.T).T
        if self._whole_table and self.operator.data.dtype == np.float64:
            return combinations(V.T, self.operator.data.T).T
        if self._stored is not None:
            return combinations(V.T, self._stored).T
        if self._sparse is not None:
            return sparse_product(self._sparse, V)
        if not (rough and self.rough_error):
            return self._product(V, np.float64, keep=not self.rough_error)
        units = np.abs(V).max(axis=0) + np.finfo(float).tiny
        return self._product(V / units, np.float32, keep=True) * units

    def demand_float64(self) -> None:
        """Make all later products exact, for a solver that float32 does not serve."""
        if self.rough_error:
            self.rough_error, self._kept = 0.0, []

    @functools.cached_property
    def features(self) -> Matrix:
        """The chosen rows of the data; for the linear kernel, K is their matrix of products."""
        X = self.operator.data
        return (X if self._chosen is None else X[self.rows]).astype(np.float64, copy=False)

    def _product(self, V: Array, dtype: DTypeLike, keep: bool) -> Array:
        if self._tiled:
            return self._tile_product(V, dtype, keep)
        return self.operator.symmetric_apply(V, self._chosen, dtype)

    def _tile_product(self, V: Array, dtype: DTypeLike, keep: bool) -> Array:
        V, kept = np.ascontiguousarray(V, dtype), self._kept if keep else []
        room = _TILE_BYTES - sum(tile.nbytes for *_, tile in kept) if keep else 0

        def multiply(tiles: list[_Tile]) -> Array:
            cost = sum(tile.nbytes for *_, tile in tiles) * (2 * BYTE_COST + V.shape[1] / 2)
            parts = products_in_parts(lambda p: _mirrored_product(tiles[p], V), len(tiles), cost)
            return functools.reduce(np.add, parts)

        result = np.zeros(V.shape)
        passing: list[_Tile] = []
        for down, across in itertools.islice(self._lower_tiles(), len(kept), None):
            tile = self.operator.block(self.rows[down], self.rows[across], dtype)
            room -= tile.nbytes
            (kept if room >= 0 else passing).append((down, across, tile))
            if len(passing) == _PASSING_TILES:
                result += multiply(passing)
                passing.clear()
        return result + multiply(kept + passing)


def _mirrored_product(tiles: list[_Tile], V: Array) -> Array:
    """Return the product of V with these tiles and their mirror images."""
    result = np.zeros(V.shape)
    for down, across, tile in tiles:
        result[down] += tile @ V[across]
        if down != across:
            result[across] += tile.T @ V[down]
    return result
