"""The design matrix Z of a linear model: chosen rows of X, followed by offset columns.

X is read in place if it is CSR or row-major. All arithmetic is in float64.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from svmcore._native import core
from svmcore._threads import BYTE_COST, in_parts
from svmcore._typing import Array, Matrix

#: Rows go to BLAS in blocks that stay in the L2 cache, yet are deep enough for its full speed.
BLOCK_ENTRIES, LEAST_BLOCK_ROWS = 2**16, 512
#: BLAS multiplies a dense block this many times faster per entry than we multiply sparse rows.
BLAS_ADVANTAGE = 60
#: Up to this width, copying rows for BLAS costs more than it saves.
WIDEST_WITHOUT_BLAS = 17
#: Threads share the rows of a Gram matrix up to this width; each has a matrix of its own.
WIDEST_SPLIT = 400
#: Picking and scaling a row, in the operations of `in_parts`.
ROW_COST = 800
#: Beyond this Σ |β|·‖z‖², plain sums may cost an output its seventh digit.
LARGEST_MAGNIFICATION = 1e10
#: Passes over an array this wide, this empty and this large are faster on a CSR copy.
LEAST_COMPRESSED_WIDTH, MOST_COMPRESSED_SHARE, LEAST_COMPRESSED_ENTRIES = 200, 0.25, 10**6
#: Most features may be empty if there are this many, and this many for each stored entry.
LEAST_HASHED, HASHED_SHARE = 2**15, 0.1


def compressed_if_empty(X: Matrix) -> Matrix:
    """Return a large, wide array of mostly zeros as CSR. The copy takes about ten passes."""
    n_rows, width = X.shape
    if sparse.issparse(X) or width < LEAST_COMPRESSED_WIDTH or X.size < LEAST_COMPRESSED_ENTRIES:
        return X
    stored = (X != 0).ravel()
    if np.count_nonzero(stored) > MOST_COMPRESSED_SHARE * X.size:
        return X
    at, firsts = np.flatnonzero(stored), width * np.arange(n_rows + 1)
    starts, values = np.searchsorted(at, firsts), X.take(at)
    at -= np.repeat(firsts[:-1], np.diff(starts))
    return sparse.csr_array((values, at.astype(np.int32), starts), shape=X.shape)


class Design:
    """All rows of a float array or canonical CSR matrix, without offsets; `select` makes others."""

    def __init__(self, X: Matrix) -> None:
        self.X = X
        self.is_sparse = not isinstance(X, np.ndarray)
        self.n_features: int = X.shape[1]
        # The caller's number for each feature, and how many the caller has.
        self.inputs: Array | slice = slice(None)
        self.n_inputs = self.n_features
        self._matrix = core.checked_matrix(X)
        self._lay_out(None, 0, 1.0, 0)

    def _lay_out(self, index: Array | None, n_offsets: int, scale: float, split: int) -> None:
        self.index = None if index is None else np.ascontiguousarray(index, dtype=np.int32)
        self.n_offsets, self.offset_scale = n_offsets, float(scale)
        self.native = core.DesignRows(self._matrix, self.index, n_offsets, scale, split)
        self.size, self.width = self.native.size, self.native.width
        self.split = split if n_offsets == 2 else self.size
        per_row = self.X.nnz / self.X.shape[0] if self.is_sparse else self.n_features
        self.row_entries: float = per_row + n_offsets
        self._block_rows = max(BLOCK_ENTRIES // max(self.width, 1), LEAST_BLOCK_ROWS)
        self._norms: Array | None = None
        self._columns: core.DesignRows | None = None

    def select(
        self, index: Array | None, n_offsets: int = 0, scale: float = 1.0, split: int = 0
    ) -> Design:
        """Return the design of rows `index` of X (None: all), with offset columns of `scale`.

        Of two offsets, the first belongs to the first `split` rows and the second to the rest.
        """
        other = object.__new__(Design)
        other.__dict__.update(self.__dict__)
        other._lay_out(index, n_offsets, scale, split)
        return other

    def renumbered(self, features: Array, n_features: int) -> Design:
        """Return the design with the entries of a sparse X in these features, in the same order."""
        X = sparse.csr_array((self.X.data, features, self.X.indptr), (self.X.shape[0], n_features))
        return Design(X).select(self.index, self.n_offsets, self.offset_scale, self.split)

    def without_empty_features(self) -> Design:
        """Leave out the features that no row has, as after hashing, if they are most of many."""
        if not self.is_sparse or self.n_features < max(LEAST_HASHED, HASHED_SHARE * self.X.nnz):
            return self
        is_used = np.zeros(self.n_features, dtype=bool)
        is_used[self.X.indices] = True
        used = np.flatnonzero(is_used)
        if not 0 < len(used) <= self.n_features / 2:
            return self
        places = np.empty(self.n_features, dtype=np.int32)
        places[used] = np.arange(len(used))
        packed = self.renumbered(places[self.X.indices], len(used))
        packed.inputs, packed.n_inputs = used, self.n_features
        return packed

    def restrict(self, rows: Array) -> Design:
        """Return the design of some of these rows, given in rising order."""
        index = rows if self.index is None else self.index[rows]
        split = int(np.searchsorted(rows, self.split))
        return self.select(index, self.n_offsets, self.offset_scale, split)

    def of_rows(self, values: Array) -> Array:
        """Of values for all rows of X, return those for the rows of this design."""
        return values if self.index is None else values[self.index]

    @property
    def norms(self) -> Array:
        """Each row's squared norm."""
        if self._norms is None:
            self._norms = self.native.product(None)
        return self._norms

    @property
    def outer_cost(self) -> float:
        """The multiplications at BLAS speed that one row adds to `gram`."""
        dense = self.width**2 / 2
        return min(dense, BLAS_ADVANTAGE * self.row_entries**2 / 2) if self.is_sparse else dense

    def product(self, coef: Array) -> Array:
        """Return Z coef."""
        return self.native.product(coef)

    def sum_rows(self, factor: Array) -> Array:
        """Return Zᵀ factor, at a cost in proportion to the nonzero factors."""
        return self.native.sum_rows(factor)

    def weights_of(self, beta: Array) -> Array:
        """Return w = Zᵀβ, with so little rounding error that it does not show in Z w.

        The terms of a large feature cancel to a small weight, whose error that feature magnifies.
        """
        magnified = np.einsum("i,i->", np.abs(beta), self.norms)
        return self.native.sum_rows(beta, magnified > LARGEST_MAGNIFICATION)

    def take(self, rows: Array, scale: Array) -> Array:
        """Return diag(scale) Z[rows] as a dense array."""
        return self.native.take(rows.astype(np.int32), scale)

    def take_columns(self, rows: Array, scale: Array, features: Array) -> Matrix:
        """Return the transpose of diag(scale) Z[rows][:, features]. Both lists must rise."""
        rows, features = rows.astype(np.int32), features.astype(np.int32)
        if not self.is_sparse:
            return self.native.take_columns(rows, scale, features)
        parts = self._transpose().take_sparse(features, rows, scale)
        part = sparse.csr_array(parts, shape=(len(features), len(rows)))
        part.has_canonical_format = True
        return part

    def _transpose(self) -> core.DesignRows:
        """Return Zᵀ of a sparse X. It is kept."""
        if self._columns is None:
            transposed = sparse.csr_array(self.native.transposed(), (self.width, self.size))
            self._columns = Design(transposed).native
        return self._columns

    def take_sparse(self, rows: Array, scale: Array) -> Matrix:
        """Return diag(scale) Z[rows] as a CSR matrix."""
        if not self.is_sparse:
            count, width = len(rows), self.width
            values, columns = self.take(rows, scale).ravel(), np.tile(np.arange(width), count)
            return sparse.csr_array((values, columns, width * np.arange(count + 1)), (count, width))
        part = self.X[rows if self.index is None else self.index[rows]]
        values, columns, starts = (
            part.data.astype(np.float64, copy=False),
            part.indices,
            part.indptr,
        )
        if self.n_offsets:
            values = np.insert(values, starts[1:], self.offset_scale)
            columns = np.insert(columns, starts[1:], self.n_features + (rows >= self.split))
            starts = starts + np.arange(len(starts), dtype=starts.dtype)
        values *= np.repeat(scale, np.diff(starts))
        return sparse.csr_array((values, columns, starts), (len(rows), self.width))

    def blocks(self, rows: Array, factor: Array) -> Iterator[Array]:
        """Yield dense blocks B whose BᵀB add up to the sum of |factor| z zᵀ over the rows."""
        for start in range(0, len(rows), self._block_rows):
            chosen = rows[start : start + self._block_rows]
            yield self.take(chosen, np.sqrt(np.abs(factor[chosen])))

    def add_gram(self, factor: Array, gram: Array, signed: bool = False) -> None:
        """Add Zᵀ diag(factor) Z to the lower triangle of the column-major `gram`.

        Factors may be negative only if `signed`.
        """
        if self.outer_cost < self.width**2 / 2 or self.width <= WIDEST_WITHOUT_BLAS:
            gram += self.native.sum_outer(factor).T
            return

        def add(part: slice) -> Array:
            total = np.zeros_like(gram) if part.start else gram
            for sign in (1.0, -1.0)[: 1 + signed]:
                self.native.add_gram(factor, sign, part.start, part.stop, self._block_rows, total)
            return total

        if self.width > WIDEST_SPLIT or self.size <= self._block_rows:
            add(slice(0, self.size))
            return
        row_cost = self.width * (self.width + 8 * BYTE_COST) + ROW_COST
        for other in in_parts(add, self.size, int(np.count_nonzero(factor != 0)) * row_cost)[1:]:
            gram += other
