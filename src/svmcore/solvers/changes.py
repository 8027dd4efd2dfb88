"""Changes of β that carry their rows, and what they do to the outputs Kβ of other rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svmcore._native import core
from svmcore._typing import Array, Matrix
from svmcore.kernels import Kernel, KernelOperator
from svmcore.kernels.pairwise import in_float32_range, require_finite
from svmcore.kernels.sources import BATCH_VALUES

_ROUNDOFF = float(np.finfo(np.float32).eps) / 2


def stack_rows(blocks: Sequence[Matrix]) -> Matrix:
    if len(blocks) == 1:
        return blocks[0]
    if any(map(sparse.issparse, blocks)):
        return sparse.vstack(list(map(sparse.csr_array, blocks)), format="csr")
    return np.concatenate(blocks)


def _values_per_row(X: Matrix) -> float:
    return X.size / max(X.shape[0], 1)  # A sparse matrix counts its stored values.


class Change(NamedTuple):
    """The variables of one problem that moved, by increasing row. A model is a change from 0."""

    row: Array
    before: Array
    after: Array
    X: Matrix

    @classmethod
    def none(cls) -> Change:
        return cls(np.empty(0, dtype=np.int64), np.empty(0), np.empty(0), None)

    @classmethod
    def net(cls, changes: Sequence[Change]) -> Change:
        """Return the one change that has the effect of these in turn."""
        changes = [change for change in changes if len(change.row)] or [cls.none()]
        if len(changes) == 1:
            return changes[0]
        row, before, after = (np.concatenate([c[field] for c in changes]) for field in range(3))
        order = np.argsort(row, kind="stable")
        starts = np.flatnonzero(np.diff(row[order], prepend=-1))
        first, last = order[starts], order[np.append(starts[1:], len(row)) - 1]
        moved = before[first] != after[last]
        first, last = first[moved], last[moved]
        X = stack_rows([change.X for change in changes])
        return cls(row[first], before[first], after[last], X[first])


@dataclass(frozen=True)
class Products:
    """All kernel work of the outer decomposition, done by the CPU's kernel operator.

    A linear kernel is (x − origin)·(z − origin), which only moves the intercept.
    """

    kernel: Kernel
    origin: Array | None = None

    def _placed(self, X: Matrix) -> Matrix:
        return X if self.origin is None else X - self.origin

    def operator(self, X: Matrix) -> KernelOperator:
        """Return the operator of a working set."""
        return KernelOperator(self.kernel, self._placed(X), diagonal=True)

    def weights(self, change: Change) -> Array:
        """Return what the change adds to the weight vector of a linear kernel."""
        return self._placed(change.X).T @ (change.after - change.before)

    def _float32_error(self, operator: KernelOperator, step: Array) -> float:
        """Bound the error of a float32 product, by the model of ``csrc/smo/certificate.c``.

        Only RBF values have one scale for all rows; other kernels stay in float64.
        """
        if self.kernel.name != "rbf":
            return np.inf
        gamma, norm, size = self.kernel.gamma, operator.points.largest_norm, np.abs(step)
        if not in_float32_range(gamma, norm, size.max()):
            return np.inf
        depth, distance = _values_per_row(operator.data), gamma * norm
        noise = 3 + 0.6 * np.sqrt(depth) * min(distance, core.FAR) + np.sqrt(distance)
        return _ROUNDOFF * (3 * size.sum() + 6 * noise * np.sqrt(np.square(size).sum()))

    def of(
        self, X: Matrix, rows: Array, change: Change, allowed_error: float
    ) -> tuple[Array, float]:
        """Return what the change adds to these rows' outputs, and a bound on float32's error.

        The bound is zero if it would exceed `allowed_error`, for then float64 is used.
        """
        if not (len(rows) and len(change.row)):
            return np.zeros(len(rows)), 0.0
        n_batches = 1 + int(len(rows) * _values_per_row(X) / BATCH_VALUES)
        batches = (X[part] for part in np.array_split(rows, min(n_batches, len(rows))))
        if self.kernel.name == "linear":
            weights = self.weights(change)
            outputs, error = np.concatenate([self._placed(Z) @ weights for Z in batches]), 0.0
        else:
            operator, step = KernelOperator(self.kernel, change.X), change.after - change.before
            error = self._float32_error(operator, step)
            dtype, error = (np.float32, error) if error <= allowed_error else (np.float64, 0.0)
            outputs = np.concatenate(
                [operator.against(Z).apply(step, dtype=dtype) for Z in batches]
            )
        if error and not np.isfinite(outputs).all():  # A row lies beyond float32's range.
            return self.of(X, rows, change, allowed_error=0.0)
        return require_finite(outputs), error
