"""A kernel's parameters, and gamma from the data's scale."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from svmcore._typing import Array, Matrix

_BLOCK_ENTRIES = 2**16  # A block and its temporary stay in the L2 cache.
#: The kernels that no product of rows gives, and what they measure.
PLAIN_METRICS = {"laplacian": "city block", "chi2": "chi squared", "additive_chi2": "chi squared"}


class Kernel(NamedTuple):
    """`name` is "linear", "poly", "rbf", "sigmoid", "precomputed" or a function.

    It may also be in `PLAIN_METRICS`, which makes sparse data dense. A function takes two blocks of
    rows and returns their kernel matrix.
    """

    name: str | Callable[[Any, Any], Any]
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    @property
    def is_builtin(self) -> bool:
        return isinstance(self.name, str) and self.name != "precomputed"

    @property
    def is_definite(self) -> bool:
        """Whether its matrices are sure to be positive semi-definite."""
        always = self.name in ("linear", "rbf", "laplacian", "chi2")
        return always or (self.name == "poly" and self.coef0 >= 0)

    @property
    def plain_metric(self) -> str | None:
        return PLAIN_METRICS.get(self.name) if isinstance(self.name, str) else None


def _shifted_sums(X: Matrix, shift: float, weights: Array | None) -> tuple[float, float]:
    """Return the sums of x − shift and of its square over all entries, with rows weighted."""
    (n_rows, n_features), is_sparse = X.shape, sparse.issparse(X)
    step = max(1, _BLOCK_ENTRIES * n_rows // max(X.size, 1))
    first = second = 0.0
    for start in range(0, n_rows, step):
        end = min(start + step, n_rows)
        stored = X.data[X.indptr[start] : X.indptr[end]] if is_sparse else X[start:end]
        weighted = values = np.subtract(stored, shift, dtype=np.float64, order="C").ravel()
        zeros = float(n_features * (end - start) - len(values))
        if weights is not None:
            lengths = np.diff(X.indptr[start : end + 1]) if is_sparse else n_features
            weighted = np.repeat(weights[start:end], lengths) * values
            zeros = np.sum(weights[start:end] * (np.int64(n_features) - lengths))
        first += np.einsum("i->", weighted) - zeros * shift
        second += np.einsum("i,i->", weighted, values) + zeros * shift * shift
    return first, second


def entry_variance(X: Matrix, weights: Array | None = None) -> float:
    """Return the variance of all entries of X, each row counting `weights` times."""
    if weights is not None and not weights.all():
        X, weights = X[weights > 0], weights[weights > 0]
    shares, heaviest = None, 0
    if weights is not None and weights.min() < weights.max():
        shares, heaviest = weights / weights.max(), int(weights.argmax())
    total = X.shape[1] * (X.shape[0] if shares is None else shares.sum())
    with np.errstate(over="ignore", invalid="ignore"):
        # Any entry lies near enough to the mean to prevent cancellation.
        first, second = _shifted_sums(X, float(X[heaviest, 0]), shares)
        return float(second / total - (first / total) ** 2)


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
