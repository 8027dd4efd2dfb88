"""A kernel's parameters, and gamma from the data's scale."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from svmcore._typing import Array, Matrix

_BLOCK_ENTRIES = 2**16  # A block and its temporary stay in the L2 cache.


class Kernel(NamedTuple):
    """`name` is "linear", "poly", "rbf", "sigmoid", "precomputed" or a function.

    A function takes two blocks of rows and returns their kernel matrix.
    """

    name: str | Callable[[Any, Any], Any]
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    @property
    def is_builtin(self) -> bool:
        return isinstance(self.name, str) and self.name != "precomputed"


def _shifted_row_sums(X: Matrix, shift: float) -> tuple[Array, Array]:
    """Return the sum of x − shift and of its square, for each row."""
    n_rows, n_features = X.shape
    if sparse.issparse(X):
        stored = np.diff(X.indptr)
        row, values = np.repeat(np.arange(n_rows), stored), X.data - np.float64(shift)
        zeros = n_features - stored.astype(np.float64)
        first = np.bincount(row, values, n_rows) - zeros * shift
        return first, np.bincount(row, values * values, n_rows) + zeros * shift * shift
    first, second = np.empty(n_rows), np.empty(n_rows)
    step = max(1, _BLOCK_ENTRIES // n_features)
    for start in range(0, n_rows, step):
        block = np.subtract(X[start : start + step], shift, dtype=np.float64)
        np.einsum("ij->i", block, out=first[start : start + step])
        np.einsum("ij,ij->i", block, block, out=second[start : start + step])
    return first, second


def entry_variance(X: Matrix, weights: Array | None = None) -> float:
    """Return the variance of all entries of X, each row counting `weights` times."""
    if weights is not None and not weights.all():
        X, weights = X[weights > 0], weights[weights > 0]
    share = np.full(X.shape[0], 1.0) if weights is None else weights / weights.max()
    total = share.sum() * X.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):
        # Any entry lies near enough to the mean to prevent cancellation.
        first, second = _shifted_row_sums(X, float(X[int(share.argmax()), 0]))
        mean = np.einsum("i,i->", share, first) / total
        return float(np.einsum("i,i->", share, second) / total - mean * mean)


def resolve_gamma(gamma: float | str | None, X: Matrix, weights: Array | None = None) -> float:
    """Return gamma: 1 / n_features for "auto" or None, over the variance of X for "scale"."""
    if gamma is None or gamma == "auto":
        return 1.0 / X.shape[1]
    if gamma != "scale":
        return float(gamma)
    spread = X.shape[1] * entry_variance(X, weights)
    if not np.isfinite(spread) or 0 < spread < np.finfo(float).tiny:
        raise OverflowError("the variance of X is outside the range of float64")
    return 1.0 / spread if spread > 0 else 1.0
