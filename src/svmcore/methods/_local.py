"""What the methods with a bandwidth share: they keep their rows, and weigh them by distance."""

from __future__ import annotations

import math
from numbers import Real

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions

from svmcore._base import Estimator
from svmcore._threads import BYTE_COST, in_parts
from svmcore._typing import Array, Input, Matrix
from svmcore._weights import check_weights
from svmcore.methods._shared import explaining_overflow
from svmcore.solvers.design import Design
from svmcore.solvers.linear_problem import inner

BANDWIDTH = [Interval(Real, 0, math.inf, closed="right"), StrOptions({"scale"})]


def _copy_rows(X: Matrix, rows: Array) -> Matrix:
    if sparse.issparse(X) or not X.flags.c_contiguous:
        return X[rows]
    kept = np.empty((len(rows), X.shape[1]), X.dtype)
    cost = BYTE_COST * kept.nbytes
    in_parts(lambda part: X.take(rows[part], 0, kept[part], "clip"), len(rows), cost)
    return kept


def _total_variance(X: Matrix, shares: Array) -> float:
    """Return the mean squared distance of the rows from their mean."""
    mean = Design(X).sum_rows(shares)
    if not sparse.issparse(X):
        cost = BYTE_COST * X.nbytes
        radii = in_parts(lambda p: cdist(mean[None], X[p], "sqeuclidean")[0], len(X), cost)
        return inner(shares, np.concatenate(radii))
    stored = np.repeat(shares, np.diff(X.indptr))
    zeros = np.maximum(1 - np.bincount(X.indices, stored, X.shape[1]), 0)
    zeros[np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]] = 0
    return inner(stored, (X.data - mean[X.indices]) ** 2) + inner(zeros, mean**2)


def scott_bandwidth(X: Matrix, weights: Array) -> float:
    """Return σ n^(−1/(d+4)), with σ² the features' mean variance (Scott 1992)."""
    with np.errstate(over="ignore", invalid="ignore"):
        variance = _total_variance(X, weights / weights.sum()) / X.shape[1]
    if not math.isfinite(variance):
        raise OverflowError("the variance of X is outside the range of float64")
    return float(np.sqrt(variance or 1.0) * np.maximum(weights, 1).sum() ** (-1 / (X.shape[1] + 4)))


class LocalEstimator(Estimator):
    """Its fit stores the rows of positive weight, with their targets, and sets the bandwidth."""

    bandwidth: float | str

    def _keep(self, X: Matrix, y: Array, sample_weight: Input) -> None:
        weights = check_weights(sample_weight, len(y))
        rows = np.flatnonzero(weights)
        self.X_fit_, self.y_fit_, self.sample_weight_ = _copy_rows(X, rows), y[rows], weights[rows]
        self._settle_bandwidth()

    def _settle_bandwidth(self) -> None:
        with explaining_overflow():
            self.bandwidth_ = float(
                self._default_bandwidth() if self.bandwidth == "scale" else self.bandwidth
            )

    def _default_bandwidth(self) -> float:
        return scott_bandwidth(self.X_fit_, self.sample_weight_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
