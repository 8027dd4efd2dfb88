"""The leading eigenpairs of H K H for a stored K, by ARPACK.

One Krylov sequence sees only one vector of a repeated eigenvalue. So a second one searches the
space that the answer leaves, and a larger eigenvalue there leaves the problem to a block method.
"""

from __future__ import annotations

import inspect
import math

import numpy as np
from scipy.linalg import blas
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from svmcore._threads import sleeping_threads
from svmcore._typing import Array

_MOST_RESTARTS = 30  # About as many products as the block method may need.
_SEARCH_TOL = 1e-4  # An eigenvalue's error is about the square of its residual.
_TIE = 1e-7  # Values this close, as a share of one, call for a search to the full tolerance.
_LEAST_VALUE = 1e-10  # In largest entries times rows. Below it, null vectors mix in.
# Where a sequence breaks down, ARPACK draws a new vector. Older SciPy takes no seed for it.
_SEEDED = {"rng": 0} if "rng" in inspect.signature(eigsh).parameters else {}


@sleeping_threads()
def lanczos_pairs(
    K: Array, count: int, tol: float, max_iter: int
) -> tuple[Array, Array, Array, int] | None:
    """Return falling values, their vectors v, the mean of each K v and the products for each.

    K is column-major. Returns None if the answer is in doubt.
    """
    n, rng, n_products = len(K), np.random.default_rng(0), 0
    # ARPACK's tolerance has an absolute floor.
    scale = max(K.max(), -K.min(), np.finfo(float).tiny)

    def leading(known: Array, count: int, tol: float) -> tuple[Array, Array]:
        def multiply(v: Array) -> Array:
            nonlocal n_products
            n_products += 1
            image = blas.dsymv(1 / scale, K, v - (known @ v) @ known)
            return image - (known @ image) @ known

        operator, start = LinearOperator((n, n), multiply, dtype=np.float64), rng.normal(size=n)
        values, vectors = eigsh(
            operator, count, which="LA", v0=start, tol=tol, maxiter=_MOST_RESTARTS, **_SEEDED
        )
        return values[::-1], vectors[:, ::-1]

    constant = np.full((1, n), n**-0.5)
    try:
        values, vectors = leading(constant, count, tol)
        if not values[-1] > _LEAST_VALUE * n:
            return None
        known = np.vstack([constant, vectors.T])
        following = leading(known, 1, _SEARCH_TOL)[0]
        if (np.append(values[1:], following) > (1 - _TIE) * values).any():
            following = leading(known, 1, tol)[0]
    except ArpackError:
        return None
    n_iter = math.ceil(n_products / count)
    if n_iter > max_iter or following[0] > (1 + tol) * values[-1]:
        return None
    return scale * values, vectors, K.mean(axis=0) @ vectors, n_iter
