"""The kernel matrix itself, and Mercer's condition on it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import linalg, sparse
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.validation import _num_samples

from svmcore._base import public
from svmcore._typing import Array, Input
from svmcore._validation import check_matrix
from svmcore.kernels import Kernel, KernelOperator
from svmcore.kernels.pairwise import dense, fits_float32, make_operator, require_finite
from svmcore.kernels.products import product_matrix
from svmcore.kernels.sources import call_kernel, in_batches
from svmcore.methods._shared import KERNEL_CONSTRAINTS, choose_gamma, explaining_overflow
from svmcore.solvers.gram import Gram

_LARGEST_CHECK = 10_000  # Rows whose eigenvalues take half a minute and 1.6 GB.
_ROUNDINGS = 16  # That an entry may carry.


def kernel_matrix(
    X: Input,
    Y: Input = None,
    kernel: Any = "rbf",
    *,
    gamma: float | str | None = "scale",
    degree: float = 3,
    coef0: float = 0.0,
) -> Array:
    """Return the kernel's value for each pair of a row of X and a row of Y.

    The defaults are those of `SVC`, so ``kernel_matrix(train)`` and ``kernel_matrix(test, train)``
    are its input for ``kernel="precomputed"``.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    Y : array-like or sparse matrix of shape (n_others, n_features), default=None
        None means X.
    kernel : str or callable, default="rbf"
        A name that `KernelRidge` takes, or a function of two blocks of rows, as for `SVC`.
    gamma : float, "scale", "auto" or None, default="scale"
        None and "auto" mean 1 / n_features; "scale" also divides by the variance of Y.
    degree : float, default=3
        Of the polynomial kernel.
    coef0 : float, default=0.0
        Of the polynomial and sigmoid kernels.

    Returns
    -------
    ndarray of shape (n_samples, n_others)
        In float32 if both X and Y are, else in float64.

    Examples
    --------
    >>> from svmcore import kernel_matrix
    >>> kernel_matrix([[0], [1]], gamma=1.0).round(3)
    array([[1.   , 0.368],
           [0.368, 1.   ]])
    """
    parameters = {"kernel": kernel, "gamma": gamma, "degree": degree, "coef0": coef0}
    validate_parameter_constraints(KERNEL_CONSTRAINTS, parameters, "kernel_matrix")
    if callable(kernel):
        X, Y = _for_function(X), _for_function(X if Y is None else Y)
        return call_kernel(kernel, X, Y)
    X = check_matrix(X)
    if kernel == "precomputed":
        return np.array(dense(X))
    Y = X if Y is None else check_matrix(Y)
    if X.shape[1] != Y.shape[1]:
        raise ValueError(f"X has {X.shape[1]} features and Y has {Y.shape[1]}; they must agree.")
    with explaining_overflow():
        chosen = Kernel(kernel, choose_gamma(kernel, gamma, Y), degree, coef0)  # type: ignore[arg-type]
        if (K := product_matrix(chosen, X, Y)) is not None:
            return K
        operator, dtype = make_operator(chosen, X), np.result_type(X.dtype, Y.dtype)
        # Blocks are column-major, so K(Y, X) is the row-major K(X, Y).
        if Y is X:
            return _whole(operator, dtype, Gram(operator).dense).T
        return in_batches(lambda Z: _crossed(operator.against(Z), dtype), Y, operator.fill_of(Y)).T


def _whole(operator: KernelOperator, dtype: DTypeLike, compute: Callable[..., Array]) -> Array:
    """Return ``compute(dtype)``, by way of float64 where float32 would not hold the points."""
    working = np.float32 if dtype == np.float32 and fits_float32(operator) else np.float64
    K = compute(working)
    with np.errstate(over="ignore"):
        return K if working == dtype else require_finite(K.astype(dtype))


def _crossed(operator: KernelOperator, dtype: DTypeLike) -> Array:
    return _whole(operator, dtype, lambda working: require_finite(operator.block(dtype=working)))


def _for_function(X: Input) -> Input:
    """Return rows of numbers as a checked matrix, and other data, such as texts, as it is."""
    first = X[0] if isinstance(X, list | tuple) and X else None
    numeric = isinstance(first, list | tuple) and np.asarray(first).dtype.kind in "biuf"
    numeric = numeric and all(len(row) == len(first or ()) for row in X)
    return check_matrix(X) if numeric or sparse.issparse(X) else X


@public
@dataclass(frozen=True)
class MercerCheck:
    """The result of `check_mercer`. It is true if the kernel passed both tests.

    Attributes
    ----------
    symmetric : bool
        Whether k(x, z) = k(z, x), up to rounding.
    positive_semidefinite : bool
        Whether no eigenvalue is negative, up to rounding.
    least_eigenvalue : float
        Of (K + Kᵀ) / 2, which has the same quadratic form as K.
    """

    symmetric: bool
    positive_semidefinite: bool
    least_eigenvalue: float

    def __bool__(self) -> bool:
        return self.symmetric and self.positive_semidefinite


def check_mercer(
    kernel: Any,
    X: Input,
    *,
    gamma: float | str | None = "scale",
    degree: float = 3,
    coef0: float = 0.0,
) -> MercerCheck:
    """Test whether a kernel is symmetric and positive semi-definite on the rows of X.

    A failure proves that the kernel is invalid. A pass speaks for these rows only.

    Parameters
    ----------
    kernel : str or callable
        As for `kernel_matrix`. With "precomputed", X is the kernel matrix.
    X : array-like or sparse matrix
        At most 10,000 rows.
    gamma, degree, coef0
        As for `kernel_matrix`.

    Returns
    -------
    MercerCheck

    Examples
    --------
    >>> from svmcore import check_mercer
    >>> X = [[0], [1], [2], [3]]
    >>> bool(check_mercer("rbf", X))
    True
    >>> check = check_mercer("sigmoid", X, gamma=1.0)
    >>> check.positive_semidefinite, round(check.least_eigenvalue, 2)
    (False, -0.14)
    """
    n = _num_samples(X)
    if n > _LARGEST_CHECK:
        raise ValueError(
            f"check_mercer takes at most {_LARGEST_CHECK} rows, got {n}. Take a sample."
        )
    K = kernel_matrix(X, None, kernel, gamma=gamma, degree=degree, coef0=coef0)
    if K.shape != (n, n):
        raise ValueError(f"A precomputed kernel must be a square matrix, got shape {K.shape}.")
    # A function may have worked in float32, whatever type it returns.
    single = getattr(X, "dtype", None) == np.float32 or K.dtype == np.float32
    rounding = _ROUNDINGS * float(np.finfo(np.float32 if single else np.float64).eps)
    K = K.astype(np.float64, copy=False)
    symmetric = np.abs(K - K.T).max() <= np.sqrt(rounding) * np.abs(K).max()
    values = linalg.eigvalsh(((K + K.T) / 2).T, overwrite_a=True, check_finite=False)
    noise = rounding * max(n * np.abs(K.diagonal()).max(), np.abs(values).max())
    return MercerCheck(bool(symmetric), bool(values[0] >= -noise), float(values[0]))
