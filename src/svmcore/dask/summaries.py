"""What a fit must know of all rows, as a few stand-in rows from each shard.

The in-process estimators' own checks and formulas then run on the stand-ins: class weights on one
row for each class, and variances on two points with the shard's weight, mean and variance.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from svmcore._typing import Array, Matrix
from svmcore._validation import check_labels, check_real_y
from svmcore.dask.shards import Shard
from svmcore.kernels.parameters import entry_variance


class StandIns(NamedTuple):
    values: Array
    weights: Array
    counts: Array  # of the rows with a positive weight that each stands for

    @classmethod
    def joined(cls, parts: Sequence[StandIns]) -> StandIns:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def of_entries(X: Matrix, weights: Array) -> StandIns:
    """Return two points whose mean and variance are those of all entries of X."""
    if not weights.any():
        return StandIns(np.zeros(2), np.zeros(2), np.zeros(2))
    deviation, mean = np.sqrt(max(entry_variance(X, weights), 0.0)), float(X[weights.argmax(), 0])
    if deviation:  # Otherwise every shard must give the very same number.
        with np.errstate(over="ignore", invalid="ignore"):
            row_sums = np.asarray(X.sum(axis=1, dtype=np.float64)).ravel()
            mean = np.average(row_sums[weights > 0], weights=weights[weights > 0]) / X.shape[1]
    halves = np.full(2, weights.sum() / 2), np.full(2, np.count_nonzero(weights) / 2)
    return StandIns(np.array([mean - deviation, mean + deviation]), *halves)


def of_targets(estimator: Any, shard: Shard) -> StandIns:
    y, weights = check_real_y(estimator, shard.y, len(shard.y)), shard.sample_weight
    size = np.abs(y[weights > 0]).max(initial=0.0) or 1.0  # Squares of y may leave float64's range.
    points = of_entries(np.where(weights > 0, y, 0.0)[:, None] / size, weights)
    return points._replace(values=points.values * size)


def of_labels(estimator: Any, shard: Shard) -> StandIns:
    """Return each class twice, since labels that never repeat would pass for real targets."""
    classes, labels = check_labels(estimator, shard.y, len(shard.y))
    weights = shard.sample_weight
    totals, counts = np.bincount(labels, weights), np.bincount(labels, weights > 0)
    return StandIns(*(np.repeat(values, 2) for values in (classes, totals / 2, counts / 2)))
