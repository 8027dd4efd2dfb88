"""One-vs-one bookkeeping: pairs of classes (0, 1), (0, 2), ..., with the first one positive."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svmcore._native import core
from svmcore._typing import Array, Matrix
from svmcore.solvers.dual import offsets_of, ranges

_BELOW_ZERO = -np.finfo(float).tiny
_DENSE_ENTRIES = 1024  # Up to here, building and calling a sparse matrix costs more than it saves.


class PairRows(NamedTuple):
    """The rows of a batch of pairs: for each pair, those of its first class, then its second."""

    rows: Array
    sign: Array
    offsets: Array
    n_first: Array


def class_pairs(n_classes: int) -> tuple[Array, Array]:
    first = np.repeat(np.arange(n_classes), np.arange(n_classes - 1, -1, -1))
    return first, ranges(np.arange(1, n_classes + 1), np.arange(n_classes - 1, -1, -1))


def rows_by_class(labels: Array, rows: Array) -> Array:
    """Return the rows ordered by class, and within a class as they were."""
    keys = labels[rows].astype(np.min_scalar_type(labels.max()))  # Short keys get a radix sort.
    return rows[np.argsort(keys, kind="stable")].astype(np.int32)


def pair_batches(labels: Array, rows: Array, n_classes: int, most_rows: int) -> Iterator[PairRows]:
    """Yield all pairs over the given rows, in batches of about `most_rows` rows."""
    order, counts = rows_by_class(labels, rows), np.bincount(labels[rows], minlength=n_classes)
    starts, pairs = offsets_of(counts), np.column_stack(class_pairs(n_classes))
    ends = offsets_of(counts[pairs].sum(axis=1))
    begin = 0
    while begin < len(pairs):
        end = max(begin + 1, int(np.searchsorted(ends, ends[begin] + most_rows, "right")) - 1)
        classes = pairs[begin:end].ravel()
        sign = np.repeat(np.tile([1.0, -1.0], end - begin), counts[classes])
        index = order[ranges(starts[classes], counts[classes])]
        yield PairRows(index, sign, ends[begin : end + 1] - ends[begin], counts[classes[::2]])
        begin = end


def class_groups(counts: Array, most_rows: int) -> Array:
    """Return a group for each class, such that any two have at most `most_rows` if they can."""
    groups = np.zeros(len(counts), dtype=np.intp)
    if counts.sum() > most_rows:
        group, size = 0, 0
        for k, count in enumerate(counts.tolist()):
            if 2 * (size + count) > most_rows:
                group, size = group + 1, 0
            groups[k], size = group, size + count
    return groups


def coefficient_row(own: Array, other: Array) -> Array:
    """Return the row of dual_coef_ in which a vector of class `own` meets class `other`."""
    return other - (other > own)


def coefficients_by_pair(dual_coef: Array, n_support: Array) -> Matrix:
    """Return dual_coef_ with a row a support vector and a column a pair; sparse unless small."""
    n_classes = len(n_support)
    vector, row = np.nonzero(dual_coef.T)
    own = np.repeat(np.arange(n_classes), n_support)[vector]
    other = row + (row >= own)
    first, second = np.minimum(own, other), np.maximum(own, other)
    pair = first * (2 * n_classes - first - 1) // 2 + second - first - 1
    shape = dual_coef.shape[1], n_classes * (n_classes - 1) // 2
    if shape[0] * shape[1] <= _DENSE_ENTRIES:
        by_pair = np.zeros(shape)
        by_pair[vector, pair] = dual_coef[row, vector]
        return by_pair
    starts = offsets_of(np.bincount(vector, minlength=shape[0]))
    return sparse.csr_array((dual_coef[row, vector], pair, starts), shape=shape)


def most_votes(decisions: Array, n_classes: int) -> Array:
    """Return the class with most votes. As in LIBSVM, a pair's second class wins at zero."""
    return core.tally(decisions, n_classes, 0.0)[0].argmax(axis=1)


def class_scores(decisions: Array, n_classes: int) -> Array:
    """Return scikit-learn's "ovr" scores: votes, plus summed decisions squeezed into ±1/3."""
    votes, sums = core.tally(decisions, n_classes, _BELOW_ZERO)
    return votes + sums / (3 * (np.abs(sums) + 1))
