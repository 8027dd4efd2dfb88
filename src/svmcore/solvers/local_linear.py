"""A ridge fit around each query z, with weights wᵢ ∝ exp(−γ ‖xᵢ − z‖²) that sum to 1:

    minimise  Σᵢ wᵢ (yᵢ − b − xᵢ·s)² + α ‖s‖²,   then predict  b + z·s.

One pass of the operator gives every query the weighted moments of x and y, and so its normal
equations. Moments lose digits where the neighbours span few directions or lie far from the data's
centre. Those queries, and all queries on wide data, are fitted one by one on centred rows.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, lsmr

from svmcore._typing import Array, Matrix
from svmcore.kernels.pairwise import dense
from svmcore.kernels.sources import blocks
from svmcore.solvers.moments import Moments
from svmcore.solvers.neighbors import NeighborIndex, gaussian_weights

_WIDEST_DENSE = 256  # Sparse data with more features stays so, and its single fits are iterative.
_WELL_POSED = 1e-8  # The least eigenvalue, against the moments' size, that leaves eight digits.
_NEGLIGIBLE = 1e-32  # A row with this share of the weight is below rounding, even as a root.


class LocalLinear:
    """Local fits to the columns of `targets`, for any gamma and alpha. Weights are positive."""

    def __init__(self, X: Matrix, targets: Array, weights: Array) -> None:
        X = dense(X) if X.shape[1] <= _WIDEST_DENSE else X
        self._index = NeighborIndex(X.astype(np.float64, copy=False))
        self._weights, self._level = weights / weights.max(), np.median(targets, axis=0)
        self._targets = targets - self._level
        self._moments = Moments(self._index.X, self._targets, self._weights)

    def predict(self, Z: Matrix, gamma: float, alpha: float) -> Array:
        """Return the fits' values, with a row for each query."""
        values = np.empty((Z.shape[0], self._targets.shape[1]))
        done = np.zeros(len(values), dtype=bool)
        if (moments := self._moments).pay_for(len(values)):
            for part in blocks(len(values), moments.n_pairs):
                queries = dense(Z[part])
                sums = self._index.gaussian_sums(queries, gamma, moments.table)
                values[part], done[part] = self._from_moments(sums, queries - moments.centre, alpha)
        for i in np.flatnonzero(~done):
            values[i] = self._fit_one(Z[i : i + 1], gamma, alpha)
        return values + self._level

    def _from_moments(self, sums: Array, queries: Array, alpha: float) -> tuple[Array, Array]:
        """Return the values, and which of them are accurate."""
        place, d = self._moments.place, queries.shape[1]
        sums = sums / sums[:, :1]
        means, products = sums[:, place[0, 1:]], sums[:, place[1 : d + 1, 1:]]
        sizes = np.einsum("qii->qi", products[:, :, :d]) + alpha
        products -= means[:, :d, None] * means[:, None, :]
        normal, right = products[:, :, :d] + alpha * np.eye(d), products[:, :, d:]

        accurate = alpha > _WELL_POSED * sizes.max(axis=1)
        if not accurate.all():
            roots = np.sqrt(sizes[~accurate] + np.finfo(float).tiny)
            scaled = normal[~accurate] / roots[:, :, None] / roots[:, None, :]
            accurate[~accurate] = np.linalg.eigvalsh(scaled)[:, 0] > _WELL_POSED
            normal[~accurate] = np.eye(d)
        slopes = np.linalg.solve(normal, right)
        return means[:, d:] + np.einsum("qi,qit->qt", queries - means[:, :d], slopes), accurate

    def _fit_one(self, z: Matrix, gamma: float, alpha: float) -> Array:
        weights = self._weights * gaussian_weights(self._index.squared_distances(z)[0], gamma)
        near = np.flatnonzero(weights > _NEGLIGIBLE * weights.max())
        X, Y, shares = self._index.X[near], self._targets[near], weights[near] / weights.sum()
        roots, level, query = np.sqrt(shares)[:, None], shares @ Y, dense(z)[0]
        if sparse.issparse(X):
            mean = shares @ X
            slopes = _sparse_ridge(X, mean, roots[:, 0], roots * (Y - level), alpha)
            return level + (query - mean) @ slopes
        # Differences from the heaviest row are exact, whatever the offset.
        origin = X[shares.argmax()].copy()
        X -= origin
        mean = shares @ X
        X -= mean
        X *= roots
        return level + (query - origin - mean) @ _dense_ridge(X, roots * (Y - level), alpha)


def _dense_ridge(A: Array, B: Array, alpha: float) -> Array:
    """Minimise ‖A S − B‖² + alpha ‖S‖²; of several minimisers, return the shortest."""
    if alpha > _WELL_POSED * np.einsum("ij,ij->", A, A):
        if len(A) < A.shape[1]:
            return A.T @ np.linalg.solve(A @ A.T + alpha * np.eye(len(A)), B)
        return np.linalg.solve(A.T @ A + alpha * np.eye(A.shape[1]), A.T @ B)
    left, singular, right = np.linalg.svd(A, full_matrices=False)
    real = singular > max(A.shape) * np.finfo(float).eps * singular[0]
    gains = 1 / (singular[real] + alpha / singular[real])
    return right[real].T @ (gains[:, None] * (left[:, real].T @ B))


def _sparse_ridge(X: Matrix, mean: Array, roots: Array, B: Array, alpha: float) -> Array:
    """The same for A = diag(roots) (X − mean), which is never formed."""
    transposed = X.T
    A = LinearOperator(
        X.shape,
        matvec=lambda s: roots * (X @ s - mean @ s),
        rmatvec=lambda r: transposed @ (roots * r) - mean * (roots @ r),
        dtype=np.float64,
    )
    settings = {"atol": 1e-12, "btol": 1e-12, "conlim": 0, "maxiter": 20 * min(X.shape) + 100}
    return np.column_stack([lsmr(A, b, np.sqrt(alpha), **settings)[0] for b in B.T])
