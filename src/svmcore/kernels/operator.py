"""The kernel operator: pieces of K, and products with K that never store it."""

from __future__ import annotations

import copy

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from svmcore._native import core
from svmcore._typing import Array, Input, Matrix
from svmcore.kernels.levels import Levels
from svmcore.kernels.parameters import Kernel
from svmcore.kernels.sources import Features, Function, PlainRows, Source, Table, densify_small

_ROUNDOFF = 2.0**-53
_MOST_SPARSE_BYTES = 2**34  # Its entries can still be counted in 32 bits.


def _index(chosen: Array | None, count: int) -> Array:
    if chosen is None:
        return np.arange(count, dtype=np.int32)
    return np.ascontiguousarray(chosen, dtype=np.int32)


def prepare_weights(V: Matrix) -> core.Weights:
    """Lay out a dense or sparse matrix once, for many calls of `KernelOperator.apply`."""
    if sparse.issparse(V):
        return core.Weights(sparse.csr_array(V, dtype=np.float64))
    return core.Weights(np.asarray(V, dtype=np.float64))


class KernelOperator:
    """The matrix K(X, X), or K(Z, X) after `against`, of checked data.

    `rows` and `columns` are arrays of row numbers; None means all. `dtype` is the precision of
    the kernel values; float32 is about twice as fast, with a relative error near 1e-6.

    Parameters
    ----------
    kernel : Kernel
    X : float array or canonical CSR matrix; a square array if precomputed; anything indexable
        for a kernel function. Dense data is not copied and must not change meanwhile.
    diagonal : bool
        Whether to ask a kernel function for its diagonal, which the SMO solver needs.
    centred : bool
        Whether a linear kernel on dense data may be (x − c)·(z − c), with c kept in `origin`. Where
        the coefficients sum to zero that only moves the intercept, and it loses no digits.
    """

    def __init__(
        self, kernel: Kernel, X: Input, *, diagonal: bool = False, centred: bool = False
    ) -> None:
        self.kernel, self.data = kernel, X
        self.origin: Array | None = None
        self.source: Source
        if callable(kernel.name):
            self.source = Function(X, kernel.name, diagonal)
        elif kernel.name == "precomputed":
            self.source = Table(X)
        elif kernel.plain_metric:
            self.source = PlainRows(X, kernel.plain_metric)
            self.data = self.source.data
        elif kernel.name != "linear":
            metric, gamma = ("distance", kernel.gamma) if kernel.name == "rbf" else ("product", 0.0)
            self.source = Levels.of(X, metric, gamma) or Features(X, metric, gamma)
        elif centred and isinstance(densify_small(X), np.ndarray):
            self.source = Features(X, "centred product")
            self.origin = self.source.centre
        else:
            self.source = Features(X, "product")
        self.points = self.source.points
        self._all_columns: dict[tuple[Source, DTypeLike], core.Columns] = {}

    @property
    def shape(self) -> tuple[int, int]:
        return self.points.count, self.source.points.count

    @property
    def transform(self) -> tuple[str, float, int, float]:
        """The kernel as the C core takes it."""
        name, gamma, degree, coef0 = self.kernel
        if self.kernel.plain_metric:  # The metric is half of what these kernels sum.
            return ("poly", 2, 1, 0) if name == "additive_chi2" else ("rbf", gamma, 1, 0)
        return (str(name), gamma, degree, coef0) if self.kernel.is_builtin else ("linear", 1, 1, 0)

    def against(self, Z: Input) -> KernelOperator:
        """Return K(Z, X), which shares the packed columns."""
        other = object.__new__(type(self))
        source, points = self.source, self.source.rows(Z)
        if isinstance(source, Levels) and not points.byte_precision:
            source = source.as_floats
        other.__dict__.update(self.__dict__, source=source, points=points)
        return other

    def fill_of(self, Z: Input) -> int:
        """Return how many entries `against` may add to each row of Z."""
        return self.source.fill if sparse.issparse(Z) else 0

    def with_kernel(self, kernel: Kernel) -> KernelOperator:
        """Return the operator for other kernel parameters, sharing the packing where it can."""
        if kernel.name != self.kernel.name:
            return KernelOperator(kernel, self.data)
        other = copy.copy(self)
        other.kernel = kernel
        return other

    def _columns(self, columns: Array | None, dtype: DTypeLike) -> core.Columns:
        packed = self._all_columns.get((self.source, dtype)) if columns is None else None
        if packed is None:
            packed = core.Columns(self.source.points, _index(columns, self.shape[1]), dtype)
            if columns is None:
                self._all_columns[self.source, dtype] = packed
        return packed

    def block(
        self, rows: Array | None = None, columns: Array | None = None, dtype: DTypeLike = np.float64
    ) -> Array:
        """Return a piece of K, in column-major order."""
        index = _index(rows, self.points.count)
        return core.block(self.transform, self.points, index, self._columns(columns, dtype))

    def symmetric_block(self, rows: Array | None = None, dtype: DTypeLike = np.float64) -> Array:
        """Return ``block(rows, rows)`` from little more than half of its entries."""
        index = _index(rows, self.shape[0])
        if isinstance(self.source, Function):
            return self.source.symmetric_block(index, dtype)
        columns = self._columns(index, dtype)
        return core.block(self.transform, self.points, index, columns, symmetric=True)

    def sparse_block(self, rows: Array | None, most_bytes: float) -> Matrix | None:
        """Return ``block(rows, rows)`` as CSR, if it is an RBF kernel's and so narrow that it pays.

        Values below the diagonal's rounding error are left out.
        """
        if self.kernel.name != "rbf":
            return None
        index, most_bytes = _index(rows, self.shape[0]), min(most_bytes, _MOST_SPARSE_BYTES)
        found = core.near_pairs(self.points, index, self.kernel.gamma, _ROUNDOFF, most_bytes)
        if found is None:
            return None
        values, columns, starts = found
        return sparse.csr_array((values, columns, starts.astype(np.int32)), (len(index),) * 2)

    def apply(
        self,
        V: Matrix | core.Weights,
        rows: Array | None = None,
        columns: Array | None = None,
        dtype: DTypeLike = np.float64,
    ) -> Array:
        """Return ``K[rows][:, columns] @ V`` in float64, for a vector or a dense or sparse V."""
        if isinstance(V, np.ndarray) and V.ndim == 1:
            return self.apply(V[:, None], rows, columns, dtype)[:, 0]
        weights = V if isinstance(V, core.Weights) else prepare_weights(V)
        index = _index(rows, self.points.count)
        packed = self._columns(columns, dtype)
        return core.apply(self.transform, self.points, index, packed, weights)

    def symmetric_apply(
        self, V: Array, rows: Array | None = None, dtype: DTypeLike = np.float64
    ) -> Array:
        """Return ``apply(V, rows, rows)`` from half of the entries. K must not be a function's."""
        index, packed = _index(rows, self.shape[0]), self._columns(rows, dtype)
        return core.apply(self.transform, self.points, index, packed, prepare_weights(V), True)
