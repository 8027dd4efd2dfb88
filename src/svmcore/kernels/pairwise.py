"""All of scikit-learn's pairwise kernels on the operator, and weighted sums of kernel functions.

Cosine is the linear kernel on normalised rows. What the C core lacks (a fractional degree, or a
plain metric on very sparse data) goes through the operator's function source, a block at a time.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise
from sklearn.preprocessing import normalize

from svmcore._native import core
from svmcore._threads import in_parts
from svmcore._typing import Array, Matrix
from svmcore._validation import all_finite
from svmcore.kernels.operator import KernelOperator, prepare_weights
from svmcore.kernels.parameters import Kernel
from svmcore.kernels.sources import SHORT_ROW, Source, in_batches

KERNEL_NAMES = frozenset(
    {"linear", "poly", "polynomial", "rbf", "sigmoid", "cosine", "laplacian", "precomputed"}
    | {"chi2", "additive_chi2"}
)
_SCALAR_COST = 20  # Of a feature in scalar code, in the units of `in_parts`.
_MERGING_COST = 50  # Of a stored entry in scikit-learn's loop, in dense features of the core.
_MOST_FILLED = 2**25  # Entries of a dense copy: 256 MiB.
_FLOAT32_RANGE = 1e10  # Scales up to this, or down to its inverse, cannot overflow float32.
_FARTHEST_IN_FLOAT32 = 16  # Rounding a row costs a Laplacian value about γ‖x‖ roundoffs.


def dense(X: Matrix) -> Array:
    """Return X as an array."""
    return X.toarray() if sparse.issparse(X) else X


def _unit_rows(X: Matrix) -> Matrix:
    return normalize(X.astype(np.float64), copy=False)


def _wide(X: Matrix) -> Matrix:
    return X.astype(np.float64, copy=False)


def blockwise(function: Callable[..., float], parameters: dict[str, Any]) -> Callable[..., Array]:
    """Turn a function of two single rows into a function of two blocks of rows."""

    def evaluate(A: Matrix, B: Matrix) -> Array:
        symmetric = isinstance(A, np.ndarray) and np.array_equal(A, B)  # Saves half the calls.
        return pairwise.pairwise_kernels(A, None if symmetric else B, function, **parameters)

    return evaluate


def _by_scikit_learn(kernel: Kernel, A: Matrix, B: Matrix) -> Array:
    A, B = _wide(A), _wide(B)
    if kernel.name in ("chi2", "additive_chi2"):
        A, B = np.array(dense(A)), np.array(dense(B))
    name, gamma, degree, coef0 = kernel

    def evaluate(part: slice) -> Array:
        return pairwise.pairwise_kernels(
            B[part], A, name, filter_params=True, gamma=gamma, degree=degree, coef0=coef0
        )

    # The operator wants column-major blocks, and these kernels are symmetric.
    cost = _SCALAR_COST * A.size * B.shape[0]
    return np.concatenate(in_parts(evaluate, B.shape[0], cost)).T


class _LazyOperator(KernelOperator):
    """Packs its points at first use, which never comes if `product_matrix` serves."""

    def __init__(self, kernel: Kernel, X: Matrix) -> None:
        self.kernel, self.data, self.origin, self._all_columns = kernel, X, None, {}

    @functools.cached_property
    def source(self) -> Source:  # type: ignore[override]
        return KernelOperator(self.kernel, self.data).source

    @functools.cached_property
    def points(self) -> core.Points:  # type: ignore[override]
        return self.source.points

    @property
    def shape(self) -> tuple[int, int]:
        return super().shape if "points" in vars(self) else (self.data.shape[0],) * 2


class _CosineOperator(_LazyOperator):
    def against(self, Z: Matrix) -> KernelOperator:
        return super().against(_unit_rows(Z))


def _stays_sparse(X: Matrix) -> bool:
    """Whether a plain metric would cost too much time or memory on a dense copy of X."""
    if not sparse.issparse(X) or X.shape[1] <= SHORT_ROW:
        return False
    return bool(X.shape[0] * X.shape[1] > min(_MERGING_COST * X.nnz, _MOST_FILLED))


def make_operator(kernel: Kernel, X: Matrix) -> KernelOperator:
    """Return the operator for a function of blocks or any of `KERNEL_NAMES`; degree may be real."""
    name, gamma, degree, coef0 = kernel
    if name == "cosine":
        return _CosineOperator(Kernel("linear"), _unit_rows(X))
    name = "poly" if name == "polynomial" else name
    fractional = name == "poly" and degree != int(degree)
    if fractional or (kernel.plain_metric and _stays_sparse(X)):
        return KernelOperator(Kernel(functools.partial(_by_scikit_learn, kernel)), X)
    return _LazyOperator(Kernel(name, gamma, int(degree), coef0), X)


def in_float32_range(*scales: float) -> bool:
    return all(1 / _FLOAT32_RANGE < scale < _FLOAT32_RANGE for scale in scales)


def fits_float32(operator: KernelOperator, *scales: float) -> bool:
    """Whether float32 holds the operator's points and gamma, and these further scales."""
    kernel = operator.kernel
    norms = operator.points.largest_norm, operator.source.points.largest_norm
    if kernel.plain_metric and kernel.gamma * max(norms) ** 0.5 > _FARTHEST_IN_FLOAT32:
        return False
    return kernel.is_builtin and in_float32_range(*norms, kernel.gamma, *scales)


def require_finite(values: Array) -> Array:
    """Return the values, unless a kernel has overflowed in them."""
    if not all_finite(values):
        raise OverflowError("kernel values exceed the range of float64")
    return values


class Expansion:
    """The function z ↦ Σᵢ coef[i] k(z, X[i]), laid out once for many evaluations.

    For the linear and cosine kernels, `slopes` may give Xᵀ coef, with a column for each output.
    """

    def __init__(self, kernel: Kernel, X: Matrix, coef: Array, slopes: Array | None = None) -> None:
        self._name, self._shape = kernel.name, coef.shape[1:]
        coef = coef.reshape(len(coef), -1)
        self._slopes: Array | None = None
        if self._name in ("linear", "cosine"):
            self._slopes = self._features(X).T @ coef if slopes is None else slopes
        elif self._name == "precomputed" or not coef.size:
            self._slopes = coef if coef.size else np.empty((X.shape[1], 0))
        else:
            self._operator, self._weights = make_operator(kernel, X), prepare_weights(coef)

    def _features(self, X: Matrix) -> Matrix:
        return _unit_rows(X) if self._name == "cosine" else X

    def _sums(self, Z: Matrix) -> Array:
        return self._operator.against(Z).apply(self._weights)

    def __call__(self, Z: Matrix) -> Array:
        if self._slopes is None:
            values = in_batches(self._sums, Z, self._operator.fill_of(Z))
        else:
            values = self._features(Z) @ self._slopes
        return require_finite(values).reshape(len(values), *self._shape)
