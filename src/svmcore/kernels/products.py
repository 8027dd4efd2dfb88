"""Whole kernel matrices from one BLAS or sparse product, where packing would cost the most.

That is so for few, long rows. Every function here returns None to leave a case to the operator.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from svmcore._typing import Array, Matrix
from svmcore._validation import all_finite
from svmcore.kernels.parameters import Kernel

_WIDE_FEATURES = 128  # With fewer, the operator is quicker at all but a bare product.
_SPARSE_ENTRIES = 2**20  # Of K. Beyond this the operator's threads repay its packing.
_SPARSE_WIDTH = 16  # Features for each stored entry: SciPy's product visits the empty ones too.
_SET_UP = 2e5  # What the operator costs before its first entry.
_LARGEST_UNCENTRED = 100  # Up to this γ ‖x‖², expanding ‖x − z‖² about zero keeps 13 digits of K.
_LEAST_NORM = 1e-25  # A squared length below this may have lost digits to underflow.


def _pays(name: str, A: Matrix, B: Matrix) -> bool:
    (n, width), m = A.shape, B.shape[0]
    if A.dtype != B.dtype or (name == "rbf" and A.dtype != np.float64):
        return False
    if width < _WIDE_FEATURES:
        return name == "linear" and A is not B and not (sparse.issparse(A) or sparse.issparse(B))
    if isinstance(A, np.ndarray) and isinstance(B, np.ndarray):
        if A is B:
            return width >= n
        return 2 * width >= min(n, m) or name in ("linear", "cosine")
    if not (sparse.issparse(A) and sparse.issparse(B)):
        return False
    if n * m > _SPARSE_ENTRIES or width > _SPARSE_WIDTH * (A.nnz + B.nnz):
        return False
    down, across = (np.bincount(M.indices, minlength=width) for M in (A, B))
    return bool(down @ across <= n * m + _SET_UP)  # One multiplication costs about one entry.


def _plain_product(A: Matrix, B: Matrix) -> Array:
    return A @ B.T


@np.errstate(all="ignore")
def product_matrix(
    kernel: Kernel, A: Matrix, B: Matrix, multiply: Callable[..., Array] = _plain_product
) -> Array | None:
    """Return K(A, B) in the data's precision; `multiply` gives A Bᵀ for dense data."""
    name, gamma, degree, coef0 = kernel
    known = name in ("linear", "cosine", "rbf", "sigmoid", "poly", "polynomial")
    if not known or not _pays(str(name), A, B):
        return None
    if name in ("rbf", "cosine"):
        down = row_norms(A, squared=True)
        across = down if A is B else row_norms(B, squared=True)
        largest = max(down.max(), across.max())
        if name == "rbf" and not gamma * largest <= _LARGEST_UNCENTRED:
            return None
        if name == "cosine" and not _LEAST_NORM < min(down.min(), across.min()) <= largest < np.inf:
            return None
    K = safe_sparse_dot(A, B.T, dense_output=True) if sparse.issparse(A) else multiply(A, B)
    K = np.ascontiguousarray(K)
    if name == "rbf":
        if A is B:  # With the product's own rounding, the diagonal comes out as 1.
            down = across = K.diagonal()
        K -= np.add.outer(down / 2, across / 2)
        K *= 2 * gamma
        np.exp(np.minimum(K, 0, out=K), out=K)
    elif name == "cosine":
        K /= np.sqrt(down)[:, None]
        K /= np.sqrt(across)
    elif name != "linear":
        K *= gamma
        K += coef0
        K = np.tanh(K, out=K) if name == "sigmoid" else _power(K, degree)
    return K if all_finite(K) else None


def _power(K: Array, degree: float) -> Array:
    """NumPy's power takes as long as tens of multiplications."""
    if degree != 3:
        return K**degree
    cubes = K * K
    cubes *= K
    return cubes
