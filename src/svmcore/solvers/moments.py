"""Each row's weighted products of (1, x − centre) with (1, x − centre, y), each pair once.

Summed with a query's weights, they are the moments of its local fit. About their medians, one-hot
features are mostly zero, and so then is the table.
"""

from __future__ import annotations

import functools
import math

import numpy as np
from scipy import sparse

from svmcore._typing import Array, Matrix
from svmcore.solvers.neighbors import Summands

_MOST_BYTES = 600 * 2**20
_MOST_FEATURES = 512  # Each thread then sums a panel of queries in 70 MB.
_SPARSE_COST = 4  # Of a byte of a sparse table, against that of a dense one.
# Reading a dense table that is not in the cache takes as long as a few separate fits.
_FEW_QUERIES, _CACHED_BYTES = 2, 2**23


class Moments:
    """Chooses the table's form, and builds it at first use."""

    def __init__(self, X: Matrix, targets: Array, weights: Array) -> None:
        self._X, self._targets, self._weights = X, targets, weights
        (n_rows, n_features), n_targets = X.shape, targets.shape[1]
        self.n_pairs = (n_features + 1) * (n_features + 2 + 2 * n_targets) // 2
        self._is_sparse, self._n_bytes = False, math.inf
        if n_features > min(_MOST_FEATURES, n_rows):
            return
        if sparse.issparse(X):
            self.centre, stored, dense_bytes = np.zeros(n_features), np.diff(X.indptr), math.inf
        else:
            self.centre = np.median(X, axis=0)
            stored, dense_bytes = (self.centre != X).sum(axis=1), 8.0 * n_rows * self.n_pairs
        sparse_bytes = 12 * float(((stored + 1.0) * (stored + 2 + 2 * n_targets) / 2).sum())
        self._is_sparse = _SPARSE_COST * sparse_bytes <= dense_bytes
        self._n_bytes = sparse_bytes if self._is_sparse else dense_bytes

    def pay_for(self, n_queries: int) -> bool:
        few = n_queries <= _FEW_QUERIES and self._n_bytes > _CACHED_BYTES and not self._is_sparse
        return self._n_bytes <= _MOST_BYTES and not few

    @functools.cached_property
    def place(self) -> Array:
        """The table's column for each pair of terms, unless both are targets."""
        width = self._X.shape[1] + 1 + self._targets.shape[1]
        first, second = np.triu_indices(self._X.shape[1] + 1, m=width)
        place = np.zeros((width, width), dtype=np.intp)
        place[first, second] = place[second, first] = np.arange(self.n_pairs)
        return place

    @functools.cached_property
    def table(self) -> Summands:
        with np.errstate(over="ignore", invalid="ignore"):  # The sums are checked.
            X = self._X if sparse.issparse(self._X) else self._X - self.centre
            parts = np.ones((X.shape[0], 1)), X, self._targets
            return Summands(self._sparse(parts) if self._is_sparse else self._dense(parts))

    def _dense(self, parts: tuple[Array, ...]) -> Array:
        terms = np.ascontiguousarray(np.hstack(parts).T)
        products = np.empty((self.n_pairs, len(self._weights)))
        for i in range(self._X.shape[1] + 1):
            first = self.place[i, i]
            products[first : first + len(terms) - i] = self._weights * terms[i] * terms[i:]
        return products.T

    def _sparse(self, parts: tuple[Matrix, ...]) -> Matrix:
        terms = sparse.hstack([sparse.csc_array(part) for part in parts], format="csc")
        by_row, shape, products = terms.tocsr(), (len(self._weights),) * 2, []
        for i in range(self._X.shape[1] + 1):
            own = slice(*terms.indptr[i : i + 2])
            rows = terms.indices[own]
            scaling = sparse.csr_array((self._weights[rows] * terms.data[own], (rows, rows)), shape)
            products.append((scaling @ by_row)[:, i:])
        return sparse.hstack(products, format="csr")
